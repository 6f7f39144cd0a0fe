//! The patterns of `results`, which read columns from a task's stdout.

use regex::bytes::Regex;

use super::Invalid;
use crate::api::{ResultPattern, Task};

#[derive(Debug, Clone)]
pub struct Pattern {
    /// The name of the column.
    pub name: String,
    regex: Regex,
}

pub(super) fn of(task: &Task) -> Result<Vec<Pattern>, Invalid> {
    let mut patterns = Vec::<Pattern>::new();
    for (position, ResultPattern { name, pattern }) in task.results.iter().flatten().enumerate() {
        let refuse = |part, problem| Invalid::new(format!("spec.task.results[{position}].{part}"), problem);
        if patterns.iter().any(|earlier| earlier.name == *name) {
            return Err(refuse("name", format!("{name:?} is given twice; rename one")));
        }
        let regex = Regex::new(pattern).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            refuse("pattern", format!("is no regular expression: {cause}"))
        })?;
        if regex.captures_len() < 2 {
            return Err(refuse("pattern", r"has no group; put the value in parentheses, as in 'loss: (\S+)'".into()));
        }
        patterns.push(Pattern { name: name.clone(), regex });
    }
    Ok(patterns)
}

impl Pattern {
    /// The first group of the last match in one line.
    pub fn last_in(&self, line: &[u8]) -> Option<String> {
        let group = self.regex.captures_iter(line).filter_map(|found| found.get(1)).last()?;
        Some(String::from_utf8_lossy(group.as_bytes()).into_owned())
    }
}
