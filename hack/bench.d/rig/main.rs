//! The benchmarks of speed and scale. They drive a release build as the end-to-end tests drive a debug one.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a benchmark fails as a test does")]

#[path = "../../../tests/e2e/api.rs"]
mod api;
#[path = "../../../tests/e2e/arc_ce.rs"]
mod arc_ce;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/common/mod.rs"]
mod common;
mod crowd;
mod hyperqueue;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/e2e/lab.rs"]
mod lab;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/e2e/link.rs"]
mod link;
mod measure;
mod million;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/e2e/parts.rs"]
mod parts;
mod reach;
mod speed;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/e2e/system.rs"]
mod system;
#[path = "../../../tests/e2e/turn.rs"]
mod turn;

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let numbers: Vec<u32> = args.iter().skip(1).map(|number| number.parse().expect("give whole numbers")).collect();
    let or = |usual: &[u32]| if numbers.is_empty() { usual.to_vec() } else { numbers.clone() };
    match args.first().map(String::as_str) {
        Some("speed") => speed::run(),
        Some("million") => or(&[100_000, 1_000_000]).into_iter().for_each(million::run),
        Some("crowd") => crowd::run(or(&[500])[0]),
        Some("reach") => reach::run(or(&[100_000])[0]),
        _ => eprintln!("run this through hack/bench"),
    }
}
