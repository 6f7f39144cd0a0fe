//! Reads columns of a fixed width with a rule of dashes under each name, as `sacct` prints them by default. Only the
//! rule tells where a cell is, since a cell may be blank or hold spaces, as in `CANCELLED by 1000`.

use crate::space::sheet::MOST_ROWS_ABOVE;

/// Returns the same lines with a tab in each gap of the rule, or `None` if there is no rule or a line does not fit it.
pub fn with_tabs(text: &str) -> Option<String> {
    let is_rule = |line: &str| line.starts_with('-') && line.contains("- -") && line.chars().all(|c| "- ".contains(c));
    let (rule_index, rule) = text.lines().take(MOST_ROWS_ABOVE).enumerate().find(|(_, line)| is_rule(line))?;
    let header = rule_index.checked_sub(1)?;
    let rule = rule.trim_end().as_bytes();
    let mut tabbed = "\n".repeat(header);
    for line in text.lines().skip(header) {
        // sacct counts bytes, so a letter such as é takes two positions.
        for (at, c) in line.char_indices() {
            match (rule.get(at), c) {
                (Some(b' '), ' ') => tabbed.push('\t'),
                (Some(b' '), _) | (_, '\t') => return None,
                _ => tabbed.push(c),
            }
        }
        let gaps_after_end = rule.iter().skip(line.len()).filter(|byte| **byte == b' ').count();
        tabbed += &"\t".repeat(gaps_after_end);
        tabbed.push('\n');
    }
    Some(tabbed)
}
