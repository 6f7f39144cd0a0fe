//! Adds and checks the header of every stored object: one line with the format's version and the body's checksum.

use object_store::path::Path;

use super::Error;

const MAGIC: &str = "sweepgrid";
/// The format that is written. Every earlier format is read too.
const VERSION: u32 = 2;

/// Puts the header before a body.
pub fn seal(body: &[u8]) -> Vec<u8> {
    [format!("{MAGIC} {VERSION} {}\n", blake3::hash(body)).as_bytes(), body].concat()
}

/// Checks an object's header, and returns its body.
pub fn open<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a [u8], Error> {
    open_with_version(path, bytes).map(|(_, body)| body)
}

pub fn open_with_version<'a>(path: &Path, bytes: &'a [u8]) -> Result<(u32, &'a [u8]), Error> {
    let damaged = |why: &str| Error::Damaged { path: path.clone(), why: why.into() };
    let end = bytes.iter().position(|&byte| byte == b'\n').ok_or_else(|| damaged("it has no header"))?;
    let header = String::from_utf8_lossy(&bytes[..end]);
    let body = &bytes[end + 1..];
    let mut words = header.split(' ');
    match (words.next(), words.next().and_then(|version| version.parse().ok()), words.next()) {
        (Some(MAGIC), Some(version), _) if version > VERSION => Err(Error::Newer { path: path.clone(), version }),
        (Some(MAGIC), Some(version @ 1..), Some(sum)) if blake3::hash(body).to_hex().as_str() == sum => {
            Ok((version, body))
        }
        _ => Err(damaged("its checksum is wrong")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_or_changed_byte_is_noticed() {
        let (path, sealed) = (Path::from("x"), seal(b"[1,2]"));
        assert_eq!(open(&path, &sealed).unwrap(), b"[1,2]");
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(open(&path, &changed).is_err() && open(&path, &sealed[..at]).is_err(), "{at}");
        }
    }

    #[test]
    fn a_later_format_is_not_called_damaged() {
        assert!(matches!(open(&"x".into(), b"sweepgrid 3 whatever\n"), Err(Error::Newer { version: 3, .. })));
    }
}
