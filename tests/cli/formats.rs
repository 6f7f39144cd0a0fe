//! What a later release has stored.

use std::fs;

use serde_json::json;

use crate::common::{NOTE, Scratch, assert_says, text};

#[test]
fn each_object_of_a_later_release_is_refused_and_left_untouched() {
    let scratch = Scratch::new();
    crate::run(&scratch, 2, NOTE, json!({}));
    let all = walkdir::WalkDir::new(scratch.path(".sweepgrid/store")).into_iter().map(|file| file.unwrap().into_path());
    let mut refused = 0;
    for (path, sound) in all.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?))).collect::<Vec<_>>()
    {
        // How a run is going is written anew by each.
        if sound.starts_with("sweepgrid 2 ") && !path.ends_with("progress") {
            let later = sound.replacen('2', "3", 1);
            fs::write(&path, &later).unwrap();
            assert_says(text(&crate::run(&scratch, 3, NOTE, json!({})).0.stderr), "has format 3, from a later release");
            assert_eq!(fs::read_to_string(&path).unwrap(), later);
            fs::write(&path, sound).unwrap();
            refused += 1;
        }
    }
    assert!(refused >= 4);
    scratch.assert_each_ran_once(2);
}
