//! Converts YAML to JSON, and reads unquoted words as kubectl does. A word on which tools disagree is refused.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use granit_parser::{Event, Parser, ScalarStyle, Span};
use regex::Regex;
use serde_json::{Map, Value};

use super::versions::{self, Spelling};
use crate::space::Invalid;
use crate::space::sheet::decode;

const MOST_DEPTH: usize = 64;
/// The largest size of a file with its aliases expanded. Each node counts [`NODE_SIZE`], plus the bytes of its text.
const MOST_SIZE: usize = 32 << 20;
const NODE_SIZE: usize = 32;
const YAML_1_1_BOOLEANS: [&str; 16] =
    ["y", "Y", "yes", "Yes", "YES", "n", "N", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"];

pub struct Document {
    pub value: Value,
    /// The first word that must be quoted. It is an error only in a kind of object that sweepgrid reads.
    pub ambiguous_word: Option<Invalid>,
    /// The first version, such as 3.10, that is read as a different number. It is an error only in a Sweep.
    pub misread_version: Option<Invalid>,
}

impl Document {
    /// Fails if the document has a word that must be quoted.
    pub fn check_quoting(&self) -> Result<(), Invalid> {
        match &self.ambiguous_word {
            Some(invalid) => Err(invalid.clone()),
            None => Ok(()),
        }
    }
}

/// Returns the significant digits of a number.
fn significant(number: &str) -> String {
    let digits: String =
        number.split(['e', 'E']).next().unwrap_or_default().chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').into()
}

/// Returns `None` unless kubectl reads the word as a number. An error says why the word must be quoted.
fn number(word: &str) -> Option<Result<Value, &'static str>> {
    static DECIMAL: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").ok());
    if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let plain = word.replace('_', "");
    let (sign, digits) = match plain.strip_prefix('-') {
        Some(digits) => ("-", digits),
        None => ("", plain.strip_prefix('+').unwrap_or(&plain)),
    };
    let too_long = "has more digits than a number keeps on its way through Kubernetes";
    let radix =
        [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| digits.to_lowercase().starts_with(prefix));
    if let Some((_, radix)) = radix {
        let all_digits = digits.len() > 2 && digits[2..].chars().all(|c| c.is_digit(radix));
        return all_digits.then(|| {
            i64::from_str_radix(&format!("{sign}{}", &digits[2..]), radix).map(Value::from).map_err(|_| too_long)
        });
    }
    if [".inf", ".nan"].contains(&&*digits.to_lowercase()) {
        return Some(Err("is a number that JSON does not have"));
    }
    if !DECIMAL.as_ref().is_some_and(|decimal| decimal.is_match(digits)) {
        return None;
    }
    if digits.starts_with('0') && digits.len() > 1 && digits.chars().all(|c| c.is_ascii_digit()) {
        return Some(Err("has a leading zero, which kubectl drops or reads as octal"));
    }
    let float = plain.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // kubectl sends a whole float, such as 1.0, as an integer.
    Some(match plain.parse::<i64>().or_else(|_| float.to_string().parse()) {
        Ok(integer) if significant(&integer.to_string()) == significant(digits) => Ok(integer.into()),
        _ if significant(&float.to_string()) == significant(digits) => Ok(float.into()),
        _ => Err(too_long),
    })
}

fn unquoted(word: &str) -> Result<Value, &'static str> {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        "true" | "True" | "TRUE" => Ok(true.into()),
        "false" | "False" | "FALSE" => Ok(false.into()),
        _ if YAML_1_1_BOOLEANS.contains(&word) => {
            Err("is a boolean to kubectl and text to other tools (a boolean is true or false)")
        }
        _ => number(word).unwrap_or_else(|| Ok(word.into())),
    }
}

struct Reader<I> {
    events: I,
    /// The value and the expanded size of each anchor.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
    ambiguous_word: Option<Invalid>,
    misread_version: Option<Invalid>,
    /// The scalars of the list that was read last, or that an alias has just named.
    last_list: Rc<[Spelling]>,
    /// The scalars of each list that has an anchor.
    anchored_lists: HashMap<usize, Rc<[Spelling]>>,
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), granit_parser::ScanError>>> Reader<I> {
    fn next(&mut self) -> Result<(Event<'a>, usize), String> {
        loop {
            match self.events.next().ok_or("ends too early")?.map_err(|error| format!("is not valid YAML: {error}"))? {
                (Event::Comment(..), _) => {}
                (event, span) => return Ok((event, span.start.line())),
            }
        }
    }

    fn node(&mut self, (event, line): (Event<'a>, usize), path: &str, depth: usize) -> Result<Value, String> {
        let before = self.size;
        self.size += NODE_SIZE;
        if depth > MOST_DEPTH {
            return Err(format!("line {line}: it is nested over {MOST_DEPTH} deep"));
        } else if self.size > MOST_SIZE {
            let most = MOST_SIZE >> 20;
            return Err(format!(
                "line {line}: with its aliases expanded the file takes over {most} MiB; use a table or an upload"
            ));
        }
        let (value, anchor) = match event {
            Event::Alias(anchor) => {
                let (value, size) = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| format!("line {line}: an alias is used inside its own anchor"))?;
                self.size += size;
                self.last_list = self.anchored_lists.get(&anchor).cloned().unwrap_or_default();
                (value.clone(), 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.size += text.len();
                let as_text = tag.map_or(style != ScalarStyle::Plain, |tag| {
                    !["int", "float", "bool", "null"].contains(&tag.suffix())
                });
                let value = if as_text { Ok(text.as_ref().into()) } else { unquoted(&text) };
                if let Err(why) = value {
                    self.ambiguous_word.get_or_insert_with(|| {
                        Invalid::new(path, format!("{text} on line {line} {why}; quote it: \"{text}\""))
                    });
                }
                (value.unwrap_or_else(|_| text.as_ref().into()), anchor)
            }
            Event::SequenceStart(_, anchor, _) => {
                let list = self.sequence(path, depth)?;
                if anchor != 0 {
                    self.anchored_lists.insert(anchor, Rc::clone(&self.last_list));
                }
                (list, anchor)
            }
            Event::MappingStart(_, anchor, _) => (self.mapping(path, depth)?, anchor),
            _ => return Err(format!("line {line}: a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.size - before));
        }
        Ok(value)
    }

    fn sequence(&mut self, path: &str, depth: usize) -> Result<Value, String> {
        let mut items = Vec::new();
        let mut spellings = Vec::new();
        loop {
            let (event, line) = self.next()?;
            let (text, is_bare) = match &event {
                Event::SequenceEnd => break,
                Event::Scalar(text, style, _, tag) => (text.to_string(), *style == ScalarStyle::Plain && tag.is_none()),
                _ => (String::new(), false),
            };
            let item = self.node((event, line), &format!("{path}[{}]", items.len()), depth + 1)?;
            // A tag such as `!!float` says that a number is meant, and so its spelling tells nothing.
            let text = if item.is_number() && !is_bare { String::new() } else { text };
            spellings.push(Spelling { text, is_bare_number: item.is_number(), line });
            items.push(item);
        }
        self.last_list = spellings.into();
        Ok(items.into())
    }

    fn check_versions(&mut self, path: &str, mapping: &Value, values: &[Spelling]) {
        let Some(index) = versions::find(mapping["name"].as_str().unwrap_or_default(), values) else { return };
        let Spelling { text, line, .. } = &values[index];
        let number = &mapping["values"][index];
        let problem = format!(
            "{text} on line {line} looks like a version, and as a number becomes {number}; quote it: \"{text}\", or write \
             {number} if you mean that"
        );
        self.misread_version
            .get_or_insert(Invalid::new(format!("{path}.values[{index}]").trim_start_matches('.'), problem));
    }

    fn mapping(&mut self, path: &str, depth: usize) -> Result<Value, String> {
        let mut own = Map::new();
        let mut merged = Map::new();
        let mut values = Rc::default();
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => {
                    let mapping = merged.into_iter().chain(own).collect();
                    self.check_versions(path, &mapping, &values);
                    return Ok(mapping);
                }
                (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                (_, line) => {
                    return Err(format!(
                        "line {line}: a key must be plain text; if a value starts with {{ or [, quote it"
                    ));
                }
            };
            let field = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let event = self.next()?;
            match (key.as_str(), self.node(event, &field, depth + 1)?) {
                ("<<", Value::Object(source)) => merged.extend(source),
                ("<<", Value::Array(sources)) => {
                    merged.extend(sources.iter().rev().filter_map(Value::as_object).flat_map(Map::clone))
                }
                _ if own.contains_key(&key) => {
                    return Err(format!(
                        "{field}: is given again on line {line}; remove one, or put --- between two objects"
                    ));
                }
                ("values", list @ Value::Array(_)) => {
                    values = Rc::clone(&self.last_list);
                    own.insert(key, list);
                }
                (_, value) => {
                    own.insert(key, value);
                }
            }
        }
    }
}

/// Parses a file, and returns those of its documents that are not empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Document>, String> {
    let text = decode(bytes, None, None)?;
    let mut reader = Reader {
        events: Parser::new_from_str(&text),
        anchors: HashMap::new(),
        size: 0,
        ambiguous_word: None,
        misread_version: None,
        last_list: Rc::default(),
        anchored_lists: HashMap::new(),
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
            event => {
                let value = reader.node(event, "", 0)?;
                let ambiguous_word = reader.ambiguous_word.take();
                let misread_version = reader.misread_version.take();
                if !value.is_null() {
                    documents.push(Document { value, ambiguous_word, misread_version });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn one(yaml: &str) -> Document {
        documents(yaml.as_bytes()).unwrap().pop().unwrap()
    }

    #[test]
    fn words_are_read_as_kubectl_reads_them() {
        let document = one(
            "[1.0, 1e3, -.5, +7, 0x1F, 1_000, 0, 0.10, 9007199254740993, 1e21, True, 'no', \"010\", !!str 08, 1:30, 2020-01-01, 1e, -x]",
        );
        let expected = json!([
            1,
            1000,
            -0.5,
            7,
            31,
            1000,
            0,
            0.1,
            9007199254740993_i64,
            1e21,
            true,
            "no",
            "010",
            "08",
            "1:30",
            "2020-01-01",
            "1e",
            "-x"
        ]);
        assert_eq!((document.value, document.ambiguous_word), (expected, None));
    }

    #[test]
    fn words_that_tools_disagree_on_or_that_would_lose_digits_must_be_quoted() {
        for word in [
            "no",
            "n",
            "Y",
            "on",
            "OFF",
            "010",
            "08",
            "-007",
            ".inf",
            "12345678901234567890123",
            "0.12345678901234567890",
        ] {
            let ambiguous_word = one(&format!("a:\n  b: [ok, {word}]")).ambiguous_word.unwrap().to_string();
            assert!(
                ambiguous_word.starts_with(&format!("a.b[1]: {word} on line 2 "))
                    && ambiguous_word.ends_with(&format!("quote it: \"{word}\"")),
                "{ambiguous_word}"
            );
        }
    }

    #[test]
    fn anchors_and_merges_are_followed() {
        assert_eq!(one("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}").value["b"], json!({"p": 1, "q": 3}));
    }

    #[test]
    fn a_file_saved_on_windows_gives_the_same() {
        let text = "\u{feff}a: |\r\n  é\r\n  b\r\n---\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert_eq!(
                documents(bytes).unwrap().into_iter().map(|document| document.value).collect::<Vec<_>>(),
                [json!({"a": "é\nb\n"})]
            );
        }
    }

    #[test]
    fn broken_and_boundless_files_are_refused_with_the_cause() {
        let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        let (bomb, deep) = (format!("a0: &a0 x\n{bomb}"), format!("{}{}", "[".repeat(99), "]".repeat(99)));
        let cases = [
            (&b"a: 1\na: 2"[..], "given again on line 2"),
            (b"a\n\xe9", "line 2: is not UTF-8"),
            (b"a: [", "not valid YAML"),
        ];
        for (bytes, cause) in cases.into_iter().chain([(bomb.as_bytes(), "over 32 MiB"), (deep.as_bytes(), "nested")]) {
            assert!(documents(bytes).err().unwrap().contains(cause), "{cause}");
        }
    }
}
