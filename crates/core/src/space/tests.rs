//! Every shape of entry, and `where`.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() }
}

fn space(parameters: Value, filter: Option<&str>) -> Result<Space, String> {
    let spec = serde_json::from_value(json!({"parameters": parameters, "where": filter, "task": {}})).unwrap();
    Space::new(&spec, &Inputs::default()).map_err(|invalid| invalid.to_string())
}

fn listed(space: &Space) -> Vec<String> {
    (0..space.count()).map(|index| space.point(index).join(",")).collect()
}

fn points(entry: Value) -> Vec<String> {
    listed(&space(json!([entry]), None).unwrap())
}

fn range(name: &str, from: i64, to: i64) -> Value {
    json!({"name": name, "range": {"from": from, "to": to}})
}

fn spaced(from: f64, to: f64, count: u64, scale: &str) -> Value {
    json!({"name": "x", "spaced": {"from": from, "to": to, "count": count, "scale": scale}})
}

fn sample(method: &str, count: u64, seed: u64, ranges: Value) -> Value {
    json!({"sample": {"method": method, "count": count, "seed": seed, "ranges": ranges}})
}

fn unit(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "from": 0, "to": 1})).collect()
}

#[test]
fn each_shape_gives_its_points() {
    let messages = json!({"name": "b", "values": ["x", "x", "y"]});
    let pairs = json!({"zip": [range("a", 1, 3), messages]});
    let powers = "0.0001 0.000316227766017 0.001 0.00316227766017 0.01 0.0316227766017 0.1 0.316227766017 1";
    for (entry, expected) in [
        (spaced(0.0, 1.0, 4, "Linear"), "0 0.333333333333 0.666666666667 1"),
        (spaced(-0.3, 0.1, 5, "Linear"), "-0.3 -0.2 -0.1 0 0.1"),
        (spaced(2e15, 1e15, 3, "Linear"), "2000000000000000 1500000000000000 1000000000000000"),
        (spaced(7.0, 9.0, 1, "Linear"), "7"),
        (spaced(1e-4, 1.0, 9, "Log"), powers),
        (spaced(3.0, 2.0, 4, "Log"), "3 2.62074139421 2.28942848511 2"),
        (spaced(1.0, 1024.0, 6, "Log"), "1 4 16 64 256 1024"),
        (pairs.clone(), "1,x 2,x 3,y"),
        (json!({"concat": [range("a", 1, 2), range("a", 8, 9), {"name": "a", "values": ["z"]}]}), "1 2 8 9 z"),
        (json!({"concat": [pairs, {"table": {"csv": "b,a\nz,007"}}]}), "1,x 2,x 3,y 007,z"),
        (json!({"zip": [{"concat": [range("a", 1, 2), range("a", 1, 1)]}, messages]}), "1,x 2,x 1,y"),
        (json!({"table": {"csv": "1:2", "delimiter": ":", "columns": ["a", "b"]}}), "1,2"),
    ] {
        assert_eq!(points(entry).join(" "), expected);
    }
}

/// The direction numbers are Joe and Kuo's new-joe-kuo-6. SciPy 1.17's `qmc.Sobol(d, scramble=False)` gives the same.
#[test]
fn sobol_is_the_published_sequence() {
    let expected = "0,0,0 0.5,0.5,0.5 0.75,0.25,0.25 0.25,0.75,0.75 0.375,0.375,0.625 0.875,0.875,0.125 \
                    0.625,0.125,0.875 0.125,0.625,0.375 0.1875,0.3125,0.9375 0.6875,0.8125,0.4375";
    assert_eq!(points(sample("Sobol", 10, 0, unit(&["a", "b", "c"]))).join(" "), expected);
    let ranges = (0..1000).map(|n| json!({"name": format!("d{n:03}"), "from": 0, "to": 1})).collect();
    let wide = space(json!([sample("Sobol", 1024, 0, ranges)]), None).unwrap();
    let some = |index| [3, 9, 99, 999].map(|dimension| wide.point(index)[dimension].to_string());
    assert_eq!(some(100), ["0.7265625", "0.6953125", "0.8828125", "0.9140625"]);
    assert_eq!(some(1000), ["0.6767578125", "0.0693359375", "0.1865234375", "0.2001953125"]);
}

#[test]
fn samples_are_the_same_in_every_release() {
    let ranges = json!([
        {"name": "x", "from": -1, "to": 1}, {"name": "rate", "from": 1e-5, "to": 0.1, "scale": "Log"},
        {"name": "k", "from": 1, "to": 6, "integer": true}, {"name": "act", "values": ["relu", "tanh", "true"]},
        {"name": "width", "from": 8, "to": 1024, "integer": true, "scale": "Log"},
    ]);
    let found = ["Sobol", "LatinHypercube", "Random"].map(|method| {
        let all = points(sample(method, 1000, 42, ranges.clone()));
        format!("{} {:.16}", all[1], blake3::hash(all.join(" ").as_bytes()).to_hex())
    });
    let expected = [
        "0.352674679831,0.000434070951497,6,true,41 9cbfe3d765688d59",
        "0.131631236114,0.000472808426535,2,tanh,16 af5bf20f9734e8eb",
        "0.631236114377,0.00484404389512,2,relu,111 e8e29462acdcaf87",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_repeated_point_is_listed_once_and_the_warning_says_where() {
    for (entry, count, warning) in [
        (json!({"table": {"csv": "a,b\n1,2\n\n1,2\n1,3"}}), 2, "[0].table: line 4: \"1, 2\" repeats an earlier point"),
        (json!({"concat": [range("a", 1, 5), range("a", 4, 6)]}), 6, "[0].concat[1]: point 1: \"4\" repeats"),
        (json!({"concat": [range("a", 1, 5), range("a", 5, 6)]}), 6, "[0].concat[1]: point 1: \"5\" repeats"),
        (spaced(1.0, 1.0 + 1e-13, 9, "Linear"), 1, "as do 7 more"),
        (sample("Sobol", 64, 0, json!([{"name": "k", "from": 1, "to": 4, "integer": true}])), 4, "as do 59 more"),
    ] {
        let space = space(json!([entry]), None).unwrap();
        assert!(space.count() == count && space.warnings[0].contains(warning), "{:?}", space.warnings);
    }
}

#[test]
fn a_space_at_the_end_of_a_cell_is_kept_with_a_warning_unless_it_is_quoted() {
    let read = |csv: &str| space(json!([{"zip": [{"table": {"csv": csv}}]}]), None).unwrap();
    let bare = read("a,b\n1,x\n2, y");
    let quoted = read("a,b\n1,x\n2,\" y\"");
    assert_eq!([listed(&bare), listed(&quoted)], [["1,x", "2, y"]; 2]);
    assert!(bare.warnings[0].starts_with("spec.parameters[0].zip[0].table: line 3: the cell \" y\" keeps"));
    assert!(quoted.warnings.is_empty());
}

#[test]
fn a_bad_entry_is_refused_by_field_and_cause() {
    let one = |range: Value| sample("Random", 2, 0, json!([range]));
    for (entry, words) in [
        (json!({"values": [1]}), "[0].name: is missing"),
        (json!({"name": "a", "zip": [range("a", 1, 2)]}), "[0].name: is not used"),
        (json!({"name": "a", "values": [1], "table": {}}), "[0]: give exactly one of values"),
        (json!({"zip": [range("a", 1, 2), range("b", 1, 3)]}), "[0].zip[1]: b has 3 values, and a has 2"),
        (json!({"zip": [range("a", 1, 2), range("a", 1, 2)]}), "[0].zip[1].name: \"a\" is the name of an earlier"),
        (
            json!({"concat": [range("a", 1, 2), range("b", 1, 3)]}),
            "[0].concat[1]: gives b, and the first entry gives a",
        ),
        (json!({"zip": [{"concat": [{"zip": [range("a", 1, 2)]}]}]}), "[0].zip[0].concat[0].zip: is nested 3 deep"),
        (spaced(0.0, 1.0, 3, "Log"), "[0].spaced.from: is 0, which has no logarithm"),
        (spaced(0.0, 1.0, 1 << 40, "Linear"), "has 1099511627776 points, and the limit is 10000000"),
        (sample("Random", 1 << 40, 0, unit(&["a"])), "has 1099511627776 points"),
        (sample("Sobol", 2, 0, unit(&["a", "a"])), "[0].sample.ranges[1].name"),
        (one(json!({"name": "a", "from": 1})), "ranges[0]: give from and to"),
        (one(json!({"name": "a", "values": [1], "scale": "Log"})), "or else values alone"),
        (one(json!({"name": "a", "from": 2, "to": 1})), "swap them"),
        (one(json!({"name": "a", "from": "inf", "to": 1})), "ranges[0].from: \"inf\" is not a number"),
        (one(json!({"name": "a", "from": 0.5, "to": 2, "integer": true})), "whole numbers"),
        (json!({"name": "a", "values": ["se", false]}), "[0].values[1]: is the boolean false in a list with text"),
        (one(json!({"name": "a", "values": [true, "x"]})), "ranges[0].values[0]: is the boolean true"),
        (range("RANDOM", 1, 2), "[0].name: \"RANDOM\" is a variable that a shell sets"),
        (json!({"zip": [range("a", 1, 2), range("_", 1, 2)]}), "[0].zip[1].name: \"_\" is a variable"),
        (json!({"concat": [{"table": {"csv": "a,PWD\n1,x"}}]}), "[0].concat[0].table: \"PWD\" is a variable"),
        (sample("Sobol", 2, 0, unit(&["a", "IFS"])), "ranges[1].name: \"IFS\" is a variable"),
        (json!({"table": {"csv": "a\nx", "encoding": "ansi"}}), "[0].table.encoding: \"ansi\" is not a known"),
        (
            json!({"table": {"csv": "a\né", "encoding": "latin1"}}),
            "[0].table.encoding: applies only to a table in a file",
        ),
        (json!({"table": {}}), "[0].table: give exactly one of local, csv"),
        (json!({"table": {"csv": "PATH\nx"}}), "[0].table: \"PATH\" would shadow"),
        (json!({"table": {"csv": "a,b\n1"}}), "[0].table.csv: line 2: has 1 cell"),
        (
            json!({"table": {"configMapKeyRef": {"name": "c", "key": "k", "optional": true}}}),
            "optional: a table cannot be optional",
        ),
    ] {
        let problem = space(json!([entry]), None).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

fn kept(filter: &str) -> Result<String, String> {
    let parameters = json!([{"name": "kind", "values": ["ab", "c"]}, range("seed", 9, 11)]);
    space(parameters, Some(filter)).map(|space| listed(&space).join(" "))
}

#[test]
fn where_keeps_the_points_for_which_it_is_true() {
    for (filter, expected) in [
        ("int(seed) < 10", "ab,9 c,9"),
        ("kind == 'c' && double(seed) / 2.0 > 4.5", "c,10 c,11"),
        ("kind.matches('^a.$') && seed in ['9', '11']", "ab,9 ab,11"),
        ("matches(kind, 'c') && math.abs(int(seed) - 10) == 1", "c,9 c,11"),
        ("[2, 3].all(d, int(seed) % d != 0) && size(kind) == 1", "c,11"),
        ("string(seed) < '11' && kind >= 'b'", "c,10"),
        ("string(kind) > seed && [10].all(most, int(seed) > most)", "ab,11 c,11"),
        ("true", "ab,9 ab,10 ab,11 c,9 c,10 c,11"),
    ] {
        assert_eq!(kept(filter).as_deref(), Ok(expected));
    }
    let names = Filter::new("[lo].exists(x, x != hi) && math.abs(int(n)) > 1").unwrap().names().clone();
    assert_eq!(names, ["hi", "lo", "n"].map(String::from).into());
}

#[test]
fn a_bad_or_boundless_where_is_refused_with_the_cause() {
    let deep = [("(", ")"), ("[", "]"), ("!(", ")"), ("", "+1"), ("", ".a"), ("", "[0]"), ("1?1:", "")];
    let deep = deep.map(|(open, close)| format!("{}1{}", open.repeat(1000), close.repeat(1000)));
    let cases = [
        (" ", "is empty"),
        ("int(seed) <", "is not CEL, at line 1"),
        ("int(sead) < 3", "no parameter \"sead\"; did you mean \"seed\"?"),
        ("int(kind) < 3", "fails at kind=\"ab\""),
        ("seed < 10", "write int(NAME)"),
        ("seed < kind", "for text write string(seed)"),
        ("true || !(kind >= seed)", "for text write string(kind)"),
        ("'10' > seed", "9 is not below 10"),
        ("seed + seed <= kind", "9 is not below 10"),
        ("['9', '10'].exists(x, x < seed)", "9 is not below 10"),
        ("seed != 10", "write int(seed)"),
        ("seed in [9, 10]", "write int(seed)"),
        ("1 / (int(seed) - 10) > 0", "fails at seed=\"10\": Division by zero"),
        ("seed", "neither true nor false"),
        ("kind == 'z'", "keeps none of the 6 points"),
        ("[1].all(x, [1].all(y, true))", "not one inside another"),
        ("size([kind].map(x, x + x)) > 0", "only all, exists"),
        ("kind.matches(seed)", "must be written out"),
        ("kind.matches('(a{999}){999}')", "cannot be used"),
        (&"x".repeat(5000), "has 5000 characters, and the limit is 4096"),
    ];
    for (filter, words) in cases.into_iter().chain(deep.iter().map(|filter| (&**filter, ""))) {
        let problem = kept(filter).unwrap_err();
        assert!(problem.starts_with("spec.where: ") && problem.contains(words), "{problem}");
    }
    let costly = format!("[{}].all(x, int(a) > x)", ["0"; 500].join(","));
    let problem = space(json!([range("a", 1, 10_000_000)]), Some(&costly)).unwrap_err();
    assert!(problem.contains("over 10000000 points, and the limit is 500000000"), "{problem}");
}

#[test]
fn marking_comparisons_of_text_changes_nothing_else() {
    for (written, marked) in [
        ("a < b", "string(a) < b"),
        ("ba != 'a < b' && ab>a || '9' >= a", "ba != 'a < b' && string(ab)>a || '9' >= string(a)"),
        ("[1].all(a, a > 0) && a <= b", "[1].all(a, a > 0) && string(a) <= b"),
        ("int(a) < int(b)", "int(a) < int(b)"),
    ] {
        assert_eq!(Filter::with_text_comparisons_marked(written), marked);
    }
}

#[test]
fn a_space_at_the_limit_is_indexed() {
    let half = json!({"concat": [range("a", 1, 5_000_000), range("a", 6_000_001, 11_000_000)]});
    for (entry, last) in [(half, "11000000"), (spaced(1.0, 1e6, 10_000_000, "Log"), "1000000")] {
        assert_eq!(space(json!([entry]), None).unwrap().point(9_999_999), [last]);
    }
    assert_eq!(space(json!([sample("Sobol", 10_000_000, 1, unit(&["a"]))]), None).unwrap().count(), 10_000_000);
    let over = space(json!([range("a", 1, 10_000), range("b", 1, 1001)]), Some("a == '1'")).unwrap_err();
    assert!(over.contains("10010000 points"));
}

fn digits() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(0..9_u8, 1..12)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_range_takes_equal_steps(from in -999..999_i64, step in 1..50_i64, steps in 0..40_i64) {
        let tenths = |whole: i64| whole as f64 / 10.0;
        let entry = json!({"name": "a", "range": {"from": tenths(from), "to": tenths(from + step * steps), "step": tenths(step)}});
        prop_assert_eq!(points(entry), (0..=steps).map(|n| tenths(from + step * n).to_string()).collect::<Vec<_>>());
    }

    #[test]
    fn spaced_numbers_are_true_to_twelve_digits(from in 1e-9..1e3, ratio in 1.1..1e9, count in 2..40_u64, log: bool) {
        let to = from * ratio;
        let found = points(spaced(from, from * ratio, count, if log { "Log" } else { "Linear" }));
        prop_assert_eq!(found.len() as u64, count);
        for (index, text) in found.iter().enumerate() {
            let share = index as f64 / (count - 1) as f64;
            let exact: f64 = if log { from * f64::powf(ratio, share) } else { from + (to - from) * share };
            prop_assert!((text.parse::<f64>().unwrap() / exact - 1.0).abs() < 6e-12);
            prop_assert!(text.replace('.', "").trim_matches('0').len() <= 12 && !text.contains('e'));
        }
    }

    #[test]
    fn nested_entries_and_where_give_what_plain_lists_would(
        pairs in prop::collection::vec((0..4_u8, 0..4_u8), 2..12), cut: prop::sample::Index,
        (middle, last, most) in (digits(), digits(), 0..12_u8),
    ) {
        let (zipped, tabled) = pairs.split_at(1 + cut.index(pairs.len() - 1));
        let (a, b): (Vec<u8>, Vec<u8>) = zipped.iter().copied().unzip();
        let csv: String = tabled.iter().map(|(a, b)| format!("{b},{a}\n")).collect();
        let parameters = json!([
            {"concat": [{"zip": [{"name": "a", "values": a}, {"name": "b", "values": b}]}, {"table": {"csv": format!("b,a\n{csv}")}}]},
            {"name": "c", "values": middle}, {"name": "d", "values": last},
        ]);
        let mut expected = IndexSet::new();
        for (a, b) in &pairs {
            for c in &middle {
                expected.extend(last.iter().filter(|d| b + *d <= most).map(|d| format!("{a},{b},{c},{d}")));
            }
        }
        match space(parameters, Some(&format!("int(b) + int(d) <= {most}"))) {
            Err(problem) => prop_assert!(expected.is_empty() && problem.contains("keeps none")),
            Ok(space) => prop_assert_eq!(listed(&space), Vec::from_iter(expected)),
        }
    }

    #[test]
    fn a_sample_keeps_its_points_when_it_grows_or_is_reordered(count in 1..50_u64, more in 0..50_u64, seed in 0..99_u64) {
        for method in ["Sobol", "Random", "LatinHypercube"] {
            let more = if method == "LatinHypercube" { 0 } else { more };
            let first = points(sample(method, count, seed, unit(&["a", "b", "c"])));
            let turned = points(sample(method, count + more, seed, unit(&["c", "b", "a"])));
            let turned: Vec<_> = turned.iter().map(|point| point.rsplit(',').collect::<Vec<_>>().join(",")).collect();
            prop_assert_eq!(&first, &turned[..count as usize]);
            prop_assert_ne!(first, points(sample(method, count, seed + 1, unit(&["a", "b", "c"]))));
        }
    }

    #[test]
    fn sobol_and_latin_hypercube_put_one_point_in_each_part(power in 0..8_u32, any in 1..200_u64, seed in 0..99_u64) {
        for (method, count) in [("Sobol", 1 << power), ("LatinHypercube", any)] {
            let part = |name| json!({"name": name, "from": 1, "to": count, "integer": true});
            let space = space(json!([sample(method, count, seed, json!([part("a"), part("b")]))]), None).unwrap();
            for place in 0..2 {
                let parts: BTreeSet<u64> = (0..space.count()).map(|index| space.point(index)[place].parse().unwrap()).collect();
                prop_assert_eq!(parts, (1..=count).collect());
            }
        }
    }

    #[test]
    fn random_points_stay_in_range_and_fill_both_halves(seed in 0..9999_u64) {
        let found = points(sample("Random", 200, seed, json!([{"name": "a", "from": 0.01, "to": 100, "scale": "Log"}])));
        let numbers: Vec<f64> = found.iter().map(|text| text.parse().unwrap()).collect();
        prop_assert!(numbers.iter().all(|number| (0.01..=100.0).contains(number)));
        prop_assert!((65..=135).contains(&numbers.iter().filter(|number| **number < 1.0).count()));
    }
}
