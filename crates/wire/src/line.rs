//! One record on one line: tab-separated fields of any bytes, then a checksum.

use std::fmt::{self, Display};
use std::str::FromStr;

/// Bytes that are not the format they should be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Malformed(pub String);

impl Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Malformed {}

/// FNV-1a. It only has to notice torn writes and the holes that NFS shows in a growing file.
pub fn checksum(bytes: &[u8]) -> String {
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// A line being written.
pub struct Line(Vec<u8>);

impl Line {
    pub fn new(kind: &str) -> Self {
        Self(kind.as_bytes().to_vec())
    }

    pub fn bytes(mut self, field: impl AsRef<[u8]>) -> Self {
        self.0.push(b'\t');
        for &byte in field.as_ref() {
            match byte {
                b'\\' => self.0.extend(b"\\\\"),
                b'\t' => self.0.extend(b"\\t"),
                b'\n' => self.0.extend(b"\\n"),
                0 => self.0.extend(b"\\0"),
                _ => self.0.push(byte),
            }
        }
        self
    }

    pub fn each<T: AsRef<[u8]>>(self, fields: impl IntoIterator<Item = T>) -> Self {
        fields.into_iter().fold(self, Self::bytes)
    }

    pub fn show(self, field: impl Display) -> Self {
        self.bytes(field.to_string())
    }

    /// An absent value is an empty field.
    pub fn maybe(self, field: Option<impl Display>) -> Self {
        self.bytes(field.map(|field| field.to_string()).unwrap_or_default())
    }

    pub fn end(self) -> Vec<u8> {
        let sum = checksum(&self.0);
        let mut bytes = self.bytes(sum).0;
        bytes.push(b'\n');
        bytes
    }
}

/// A line being read.
pub struct Fields<'a> {
    pub kind: &'a str,
    rest: std::vec::IntoIter<&'a [u8]>,
}

impl<'a> Fields<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Malformed> {
        let damaged = || Malformed("a line is damaged or cut short".into());
        let line = line.strip_suffix(b"\n").ok_or_else(damaged)?;
        let last_tab = line.iter().rposition(|&byte| byte == b'\t').ok_or_else(damaged)?;
        let body = &line[..last_tab];
        if checksum(body).as_bytes() != &line[last_tab + 1..] {
            return Err(damaged());
        }
        let mut rest = body.split(|&byte| byte == b'\t').collect::<Vec<_>>().into_iter();
        let kind = rest.next().and_then(|kind| std::str::from_utf8(kind).ok()).ok_or_else(damaged)?;
        Ok(Self { kind, rest })
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Malformed> {
        let field = self.rest.next().ok_or_else(|| Malformed(format!("a {} line lacks a field", self.kind)))?;
        let mut bytes = Vec::with_capacity(field.len());
        let mut escaped = field.iter().copied();
        while let Some(byte) = escaped.next() {
            if byte != b'\\' {
                bytes.push(byte);
                continue;
            }
            bytes.push(match escaped.next() {
                Some(b't') => b'\t',
                Some(b'n') => b'\n',
                Some(b'0') => 0,
                _ => b'\\',
            });
        }
        Ok(bytes)
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    pub fn maybe<T: FromStr>(&mut self) -> Result<Option<T>, Malformed> {
        let text = self.text()?;
        if text.is_empty() {
            return Ok(None);
        }
        text.parse().map(Some).map_err(|_| Malformed(format!("a {} line has a bad field {text:?}", self.kind)))
    }

    pub fn value<T: FromStr>(&mut self) -> Result<T, Malformed> {
        self.maybe()?.ok_or_else(|| Malformed(format!("a {} line has an empty field", self.kind)))
    }

    pub fn has_more(&self) -> bool {
        self.rest.len() > 0
    }

    /// Reads every field that is left with `read`.
    pub fn rest<T>(&mut self, read: impl Fn(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        let mut all = Vec::new();
        while self.has_more() {
            all.push(read(self)?);
        }
        Ok(all)
    }

    pub fn unknown(&self) -> Malformed {
        Malformed(format!("unknown record {:?}", self.kind))
    }
}

/// Splits bytes into lines that keep their newline.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// A whole document: a header with the version, the lines, and an end that shows nothing was cut.
pub fn document(kind: &str, body: impl IntoIterator<Item = Line>) -> Vec<u8> {
    let header = Line::new(kind).show(super::VERSION);
    [header].into_iter().chain(body).chain([Line::new("eof")]).flat_map(Line::end).collect()
}

/// The lines of a [`document`]. Text around it, such as a login script's greeting, is passed over.
pub fn read_document<'a>(kind: &str, bytes: &'a [u8]) -> Result<Vec<Fields<'a>>, Malformed> {
    let mut lines = lines(bytes).map(Fields::parse);
    let header = lines.by_ref().flatten().find(|line| line.kind == kind);
    let version: u32 = header.ok_or_else(|| Malformed(format!("no {kind} found")))?.value()?;
    if version != super::VERSION {
        return Err(Malformed(format!("{kind} has format {version}, and this build reads {}", super::VERSION)));
    }
    let mut body = Vec::new();
    for line in lines {
        match line? {
            line if line.kind == "eof" => return Ok(body),
            line => body.push(line),
        }
    }
    Err(Malformed(format!("{kind} is cut short")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_line() {
        let fields = [(0..=255).collect::<Vec<u8>>(), vec![], b"\\t\\".to_vec()];
        let line = Line::new("x").each(&fields).end();
        assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
        assert_eq!(Fields::parse(&line).unwrap().rest(Fields::bytes).unwrap(), fields);
    }

    #[test]
    fn a_document_cut_or_changed_anywhere_is_refused() {
        let whole = document("doc", [Line::new("a").show(1), Line::new("b").bytes("two")]);
        assert_eq!(read_document("doc", &whole).unwrap().len(), 2);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] = 0;
            assert!(read_document("doc", &changed).is_err(), "changed at {at}");
            assert!(read_document("doc", &whole[..at]).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn text_around_a_document_is_passed_over() {
        let bytes =
            [b"Welcome\tto the cluster\n".to_vec(), document("doc", [Line::new("a")]), b"bye".to_vec()].concat();
        assert_eq!(read_document("doc", &bytes).unwrap()[0].kind, "a");
    }

    #[test]
    fn a_newer_format_is_refused_by_number() {
        let error = read_document("doc", &Line::new("doc").show(2).end()).err().unwrap();
        assert_eq!(error.0, "doc has format 2, and this build reads 1");
    }
}
