//! Matches one file name against a pattern with `*`, `?` and `[...]`, as a shell does.
//!
//! The `glob` crate does the matching. This module translates to its syntax, which has no escape character and refuses
//! some patterns that a shell accepts.

use ::glob::Pattern;

/// One byte of a pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GlobByte {
    /// From the text of the spec, where it may be a wildcard.
    Syntax(u8),
    /// From the value of a parameter or a variable, so it matches only itself.
    Literal(u8),
}

use GlobByte::{Literal, Syntax};

impl GlobByte {
    pub fn byte(self) -> u8 {
        match self {
            Syntax(byte) | Literal(byte) => byte,
        }
    }
}

pub fn has_wildcard(pattern: &[GlobByte]) -> bool {
    pattern.iter().any(|byte| matches!(byte, Syntax(b'*' | b'?' | b'[')))
}

/// A pattern for one component of a path.
pub struct NamePattern {
    pattern: Option<Pattern>,
    starts_with_dot: bool,
}

impl NamePattern {
    pub fn new(pattern: &[GlobByte]) -> Self {
        Self {
            pattern: Pattern::new(&String::from_utf8_lossy(&translate(pattern))).ok(),
            starts_with_dot: pattern.first().is_some_and(|first| first.byte() == b'.'),
        }
    }

    /// A name that starts with a dot is matched only by a pattern that does.
    pub fn matches(&self, name: &[u8]) -> bool {
        if name.starts_with(b".") && !self.starts_with_dot {
            return false;
        }
        self.pattern.as_ref().is_some_and(|pattern| pattern.matches(&String::from_utf8_lossy(name)))
    }
}

fn translate(mut pattern: &[GlobByte]) -> Vec<u8> {
    let mut text = Vec::new();
    while let [first, rest @ ..] = pattern {
        pattern = rest;
        if *first == Syntax(b'[')
            && let Some((class, after_class)) = translate_class(rest)
        {
            text.extend(class);
            pattern = after_class;
            continue;
        }
        match *first {
            // The crate refuses `**` within a name.
            Syntax(b'*') if text.ends_with(b"*") => {}
            Literal(byte @ (b'*' | b'?' | b'[')) | Syntax(byte @ b'[') => text.extend([b'[', byte, b']']),
            other => text.push(other.byte()),
        }
    }
    text
}

/// Takes what follows a `[`. Returns the class and the rest of the pattern, or `None` if the class is never closed.
fn translate_class(pattern: &[GlobByte]) -> Option<(Vec<u8>, &[GlobByte])> {
    let negated = matches!(pattern.first(), Some(Syntax(b'!' | b'^')));
    let pattern = &pattern[usize::from(negated)..];
    // A `]` in the first position is a member of the class.
    let end = 1 + pattern.get(1..)?.iter().position(|byte| *byte == Syntax(b']'))?;
    let members = &pattern[..end];

    // The crate takes `]` as a member only in the first position, `!` only after it, and `-` safely only in the last.
    // No name has a slash, so the range `/-/` fills a position and matches nothing.
    let mut class = if negated { b"[!".to_vec() } else { b"[".to_vec() };
    if members.contains(&Literal(b']')) {
        class.extend(b"]/-/");
    } else if members[0] != Syntax(b']') {
        class.extend(b"/-/");
    }
    let has_dash = members.contains(&Literal(b'-'));
    for (index, member) in members.iter().enumerate() {
        let is_placed_elsewhere = match member {
            Literal(b']' | b'-') => true,
            Syntax(b']') => class.contains(&b']'),
            Syntax(b'-') => has_dash && index + 1 == members.len(),
            _ => false,
        };
        if !is_placed_elsewhere {
            class.push(member.byte());
        }
    }
    if has_dash {
        class.push(b'-');
    }
    class.push(b']');
    Some((class, &pattern[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `pattern`, text between `<` and `>` stands for a parameter's value.
    fn matches(pattern: &str, name: &[u8]) -> bool {
        let mut bytes = Vec::new();
        for (index, piece) in pattern.split(['<', '>']).enumerate() {
            bytes.extend(piece.bytes().map(if index % 2 == 0 { Syntax } else { Literal }));
        }
        NamePattern::new(&bytes).matches(name)
    }

    #[test]
    fn patterns_match_as_in_a_shell() {
        for (pattern, name, expected) in [
            ("*.csv", "a.b.csv", true),
            ("*.csv", "a.csv.gz", false),
            ("*", ".hidden", false),
            ("*.csv", ".csv", false),
            (".*", ".hidden", true),
            ("a?c", "aéc", true),
            ("a*b*c", "abcbc", true),
            ("a**c", "abc", true),
            ("[a-c]x[!0-9]", "bxy", true),
            ("[a-c]x[!0-9]", "bx7", false),
            ("[^a]", "b", true),
            ("[^a]", "a", false),
            ("[]x]", "]", true),
            ("[-x]", "-", true),
            ("[-x]", "a", false),
            ("[é]", "è", false),
            ("a[b", "a[b", true),
            (r"a\*", r"a\b", true),
        ] {
            assert_eq!(matches(pattern, name.as_bytes()), expected, "{pattern} {name}");
        }
        assert!(matches("*.csv", b"not-utf8-\xff.csv"));
    }

    #[test]
    fn a_value_is_never_a_pattern() {
        for (pattern, name, expected) in [
            ("<*>", "*", true),
            ("<*>", "a", false),
            ("<*>*", "*a", true),
            ("<[a]?>*", "[a]?x", true),
            ("<[a]?>*", "abx", false),
            ("[<a-c>]", "b", false),
            ("[<a-c>]", "-", true),
            ("[<!a>]", "b", false),
            ("[<!a>]", "!", true),
            ("[a<]>]", "]", true),
        ] {
            assert_eq!(matches(pattern, name.as_bytes()), expected, "{pattern} {name}");
        }
    }
}
