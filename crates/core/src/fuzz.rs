//! Feeds a parser with mutations of sound input. `SWEEPGRID_FUZZ` is the number of rounds, and also seeds them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const NUMBERS: &str = "0 -1 1 255 65536 2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615 \
                       18446744073709551616 1e308 -1e308 1e-320 0.5 NaN 007";
const TOKENS: [&str; 30] = [
    "\n",
    "\r",
    "\r\n",
    "\t",
    "\0",
    " ",
    "\"",
    "'",
    "\\",
    ",",
    ";",
    "|",
    "=",
    "-",
    ".",
    "/",
    "/../",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "$(",
    "$$",
    "#",
    "é",
    "\u{feff}",
    "\u{1f600}",
    "null",
];

fn mutate(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let at = random.usize(..=bytes.len());
    let end = (at + random.usize(..=1 << random.clone().u8(..7))).min(bytes.len());
    match random.u8(..10) {
        0 => bytes.truncate(at),
        1 => _ = bytes.drain(at..end),
        2 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
        3 => _ = bytes.splice(at..at, bytes[at..end].repeat(random.usize(1..40))),
        4 => {
            _ = bytes.splice(at..end, other.iter().copied().skip(random.usize(..=other.len())).take(random.usize(..80)))
        }
        5 | 6 => _ = bytes.splice(at..end.min(at + random.usize(..2)), random.choice(TOKENS).unwrap().bytes()),
        _ => {
            let start = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let end = start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
            bytes.splice(start..end, random.choice(NUMBERS.split(' ').collect::<Vec<_>>()).unwrap().bytes());
        }
    }
}

/// `weight` is how many rounds one try counts for. A try is also told which sample it comes from.
pub fn each(samples: &[impl AsRef<[u8]>], weight: u64, mut attempt: impl FnMut(&[u8], usize)) {
    let rounds = std::env::var("SWEEPGRID_FUZZ").map_or(4000, |rounds| rounds.parse().unwrap());
    let mut random = Rng::with_seed(rounds);
    for _ in 0..rounds / weight {
        let [sample, other] = [(); 2].map(|()| random.usize(..samples.len()));
        let mut bytes = samples[sample].as_ref().to_vec();
        (0..1 << random.u8(..4)).for_each(|_| mutate(&mut bytes, samples[other].as_ref(), &mut random));
        let held = catch_unwind(AssertUnwindSafe(|| attempt(&bytes, sample))).is_ok();
        assert!(held, "with the input b\"{}\"", bytes.escape_ascii());
    }
}

pub fn each_text(samples: &[&str], weight: u64, mut attempt: impl FnMut(&str)) {
    each(samples, weight, |bytes, _| attempt(&String::from_utf8_lossy(bytes)));
}

/// The files of the first release's fixture below a folder, each with its path from there.
pub fn fixture(folder: &str) -> Vec<(String, Vec<u8>)> {
    fixture_of(1, folder)
}

/// The same for the fixture of any format.
pub fn fixture_of(format: u32, folder: &str) -> Vec<(String, Vec<u8>)> {
    let root = format!("{}/../../tests/formats/{format}/{folder}/", env!("CARGO_MANIFEST_DIR"));
    let files = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().map(Result::unwrap);
    let read = |file: walkdir::DirEntry| {
        (file.path().to_str().unwrap()[root.len()..].into(), std::fs::read(file.path()).unwrap())
    };
    files.filter(|file| file.file_type().is_file()).map(read).collect()
}
