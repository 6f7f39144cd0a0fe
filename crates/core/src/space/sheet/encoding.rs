//! Decodes a file's bytes into text, for tables, manifests and logs alike. The encoding is never guessed.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

pub fn encoding_named(name: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        format!(
            "{name:.40?} is not a known encoding; give one such as windows-1252, windows-1251, shift_jis or utf-16le"
        )
    })
}

/// Counts the line ends in a text, whether they are LF, CRLF or CR.
pub(super) fn count_line_ends(text: &str) -> usize {
    text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}

/// Decodes `bytes` in the encoding that their BOM names, or else in `encoding`, or else as UTF-8. `option` is the field
/// or flag with which the user can name an encoding, if there is one, and is used in the error message.
pub fn decode<'a>(
    bytes: &'a [u8],
    encoding: Option<&'static Encoding>,
    option: Option<&str>,
) -> Result<Cow<'a, str>, String> {
    let (text, used, malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
    let Some(at) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) else {
        return Ok(text);
    };
    let line = 1 + count_line_ends(&text[..at]);
    let (problem, likely) = if text[at..].starts_with('\0') {
        ("holds a NUL character, which no text does".into(), "utf-16le")
    } else {
        (format!("is not {}", used.name()), "windows-1252 or windows-1251")
    };
    let other_way = match option {
        Some(option) if Encoding::for_bom(bytes).is_none() => {
            format!(", or name its encoding with {option}, such as {likely}")
        }
        _ => String::new(),
    };
    Err(format!("line {line}: {problem}; save the file as UTF-8{other_way}"))
}

/// Like [`decode`], but for a file that should hold a table. Workbooks and compressed files are refused as such.
pub fn decode_table(bytes: &[u8], encoding: Option<&'static Encoding>, option: &str) -> Result<String, String> {
    match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Err("is a workbook or a zip archive; save it as CSV".into())
        }
        [0x1f, 0x8b, ..] => Err("is compressed with gzip; unpack it".into()),
        _ => {
            // A file that was saved twice may have two BOMs, and DOS programs end a file with Ctrl-Z.
            let text = decode(bytes, encoding, Some(option))?;
            Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').into())
        }
    }
}
