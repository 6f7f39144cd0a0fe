//! The volume from which cloud-init's NoCloud source reads a worker's name and user data.

use std::io::{self, Cursor, Write};

use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};

/// The bytes that the volume needs beyond the user data, for the file system's own tables and the `meta-data` file.
const SPARE: usize = 128 << 10;

pub fn volume(worker: &str, user_data: &[u8]) -> io::Result<Vec<u8>> {
    let mut image = Cursor::new(vec![0; (user_data.len() + SPARE).next_multiple_of(4096)]);
    fatfs::format_volume(&mut image, FormatVolumeOptions::new().volume_label(*b"cidata     "))?;
    image.set_position(0);
    let files = FileSystem::new(&mut image, FsOptions::new())?;
    // The name is quoted, or YAML would take a name such as 1e3 for a number.
    let meta_data = format!("instance-id: {worker:?}\nlocal-hostname: {worker:?}\n");
    for (name, bytes) in [("meta-data", meta_data.as_bytes()), ("user-data", user_data)] {
        let mut file = files.root_dir().create_file(name)?;
        file.write_all(bytes)?;
        file.flush()?;
    }
    files.unmount()?;
    Ok(image.into_inner())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn user_data_of_any_size_that_a_secret_can_hold_is_read_back() {
        for size in [0, 1, 4096, 100_000, 1 << 20] {
            let user_data: Vec<_> = (0..size).map(|at| (at % 251) as u8).collect();
            let files = FileSystem::new(Cursor::new(volume("w-1", &user_data).unwrap()), FsOptions::new()).unwrap();
            let read = |name| {
                let mut bytes = Vec::new();
                files.root_dir().open_file(name).unwrap().read_to_end(&mut bytes).unwrap();
                bytes
            };
            assert_eq!(files.volume_label(), "cidata");
            assert_eq!(read("meta-data"), b"instance-id: \"w-1\"\nlocal-hostname: \"w-1\"\n");
            assert!(read("user-data") == user_data);
        }
    }
}
