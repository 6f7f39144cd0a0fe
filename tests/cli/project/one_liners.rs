//! `run` with no manifest.

use super::Project;
use crate::common::assert_says;

#[test]
fn one_liners_keep_their_own_results_and_a_saved_one_has_them_too() {
    let project = Project::new(r#"echo 'echo "$1" >>"$HOME/runs"; echo "$0 got $1 $2"' | tee a.sh >b.sh"#);
    let run = |script: &str, more: &str| {
        project.says(&format!("sweepgrid run -p i=1..2 -p 'b=$(x) y' {more} -- sh {script} {{i}} {{b}}"))
    };
    assert_says(run("a.sh", ""), "\n2,$(x) y,a.sh got 2 $(x) y,Succeeded");
    assert_says(run("b.sh", ""), "b.sh got 2");
    assert_says(run("a.sh", "--save sweep.yaml"), "2 results were found");
    assert_eq!(project.scratch.runs(), [(1, 2), (2, 2)].into());
    project.scratch.touch("runs");
    assert_says(project.runs_after("", ""), "a.sh got 1");
    assert_says(project.exits(2, "sweepgrid run -p seed=1 -- echo {sed}"), "seed");
}
