//! The ways in which programs write a value that they were given.

use crate::wire::mask::SHORTEST_MASKED;

/// Which characters an encoder of JSON escapes, though it need not.
struct Dialect {
    /// Escapes all that is not ASCII, as Python and PHP do.
    non_ascii: bool,
    /// Escapes `/`, as PHP does.
    slash: bool,
    /// Escapes `<`, `>` and `&`, as Go does.
    html: bool,
}

const DIALECTS: [Dialect; 4] = [
    Dialect { non_ascii: false, slash: false, html: false },
    Dialect { non_ascii: true, slash: false, html: false },
    Dialect { non_ascii: true, slash: true, html: false },
    Dialect { non_ascii: false, slash: false, html: true },
];

fn in_json(text: &str, dialect: &Dialect) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '/' if dialect.slash => "\\/".into(),
        '\n' => "\\n".into(),
        '\r' => "\\r".into(),
        '\t' => "\\t".into(),
        _ if c < ' ' || (dialect.non_ascii && !c.is_ascii()) || (dialect.html && "<>&".contains(c)) => {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

/// Spells a value as within `$'...'`, which Bash uses for a value with bytes that its locale cannot print.
fn in_dollar_quotes(value: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'\'' | b'\\' | b'\n' | b'\r' | b'\t' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    value.iter().map(escape).collect()
}

/// Spells a value as `export -p` prints it.
fn in_double_quotes(text: &str) -> String {
    text.chars().map(|c| if "\"$`\\".contains(c) { format!("\\{c}") } else { c.into() }).collect()
}

/// A value as it is, without the newline that a file gave it, as shells quote it, and in a JSON string.
pub fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let trimmed = value.trim_ascii();
    let mut all = vec![value.to_vec(), trimmed.to_vec(), in_dollar_quotes(trimmed).into_bytes()];
    if let Ok(text) = str::from_utf8(trimmed) {
        let quoted = [text.replace('\'', r"'\''"), text.replace('\'', r#"'"'"'"#), in_double_quotes(text)];
        let json = DIALECTS.iter().map(|dialect| in_json(text, dialect));
        all.extend(quoted.into_iter().chain(json).map(String::into_bytes));
    }
    all.retain(|spelling| value.len().min(spelling.len()) >= SHORTEST_MASKED);
    all
}

/// Text with each escape of JSON replaced by its character.
pub fn json_unescaped(text: &str) -> String {
    let (mut chars, mut units) = (text.chars(), Vec::new());
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        let c = match escaped {
            None => c,
            Some('u') => {
                let digits: String = chars.by_ref().take(4).collect();
                if let Ok(unit) = u16::from_str_radix(&digits, 16) {
                    units.push(unit);
                }
                continue;
            }
            Some('b') => '\u{8}',
            Some('f') => '\u{c}',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some(other) => other,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}
