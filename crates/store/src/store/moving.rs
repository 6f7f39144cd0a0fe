//! Moves a store to another directory or bucket. The old one stays readable, and is marked so that nothing runs from it.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::PutMode;
use object_store::path::Path;

use super::objects::Objects;
use super::{Error, IDENTITY, Identity, Location, Store, tenants};

/// The object that says where a store has gone.
const MOVED: &str = "moved";
/// The folders that hold all that a store keeps.
const FOLDERS: [&str; 2] = ["namespaces", tenants::FOLDER];
const COPIES_AT_ONCE: usize = 8;

async fn kept_objects(objects: &Objects) -> Result<BTreeSet<Path>, Error> {
    let mut paths = BTreeSet::new();
    for folder in FOLDERS {
        paths.extend(objects.list(&folder.into()).await?.into_iter().map(|object| object.location));
    }
    Ok(paths)
}

impl Store {
    /// Where the store has been moved to, if it has.
    pub async fn moved_to(&self) -> Result<Option<String>, Error> {
        self.objects.get(&MOVED.into()).await
    }

    pub async fn check_not_moved(&self) -> Result<(), Error> {
        self.moved_to().await?.map_or(Ok(()), |to| Err(Error::Moved { from: self.location.clone(), to }))
    }

    async fn copy_object(&self, path: &Path, to: &Objects) -> Result<(), Error> {
        let sealed = self.objects.get_sealed(path).await?.ok_or_else(|| Error::Missing(path.clone()))?;
        to.put_sealed(path, sealed, PutMode::Overwrite).await.map(drop)
    }

    /// Moves the store, and returns how many objects it has. The caller holds the lock on the whole store. A move that
    /// is cut short leaves at most one store that can be used, and can be repeated.
    pub async fn move_to(&self, location: &Location) -> Result<usize, Error> {
        location.create_dir()?;
        let to = location.objects()?;
        if location.dir().is_none() {
            to.try_conditions(location).await?;
        }
        let present = kept_objects(&to).await?;
        // The object `moved` is the first that a move writes. So whatever else is there is ours only if that is.
        let identity = to.get::<Identity>(&IDENTITY.into()).await?;
        let is_occupied = match (&identity, to.has(&MOVED.into()).await?) {
            (Some(identity), is_marked) => !is_marked || identity.secret != *self.secret,
            (None, is_marked) => !is_marked && !present.is_empty(),
        };
        if is_occupied {
            return Err(Error::Occupied(location.clone()));
        }
        to.replace(&MOVED.into(), &self.location.to_string()).await?;
        self.copy_object(&IDENTITY.into(), &to).await?;

        let paths = kept_objects(&self.objects).await?;
        for stale in present.difference(&paths) {
            to.delete(stale).await?;
        }
        let copies: Vec<_> = paths.iter().map(|path| self.copy_object(path, &to)).collect();
        stream::iter(copies).buffer_unordered(COPIES_AT_ONCE).try_collect::<()>().await?;
        self.objects.replace(&MOVED.into(), &location.to_string()).await?;
        to.delete(&MOVED.into()).await?;
        Ok(paths.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_store_moves_there_and_back_whole_and_never_onto_another() {
        let dir = tempfile::tempdir().unwrap();
        let [first, second, other] = ["a", "b", "c"].map(|name| Location::Directory(dir.path().join(name)));
        let store = Store::create(&first).await.unwrap();
        for upload in ["kept", "deleted"] {
            store.namespace("lab").put_chunk(upload, b"1").await.unwrap();
        }
        Store::create(&other).await.unwrap();
        assert!(matches!(store.move_to(&other).await, Err(Error::Occupied(_))));
        assert_eq!(store.move_to(&second).await.unwrap(), 2);
        assert!(matches!(Store::create(&first).await, Err(Error::Moved { .. })));

        let moved = Store::create(&second).await.unwrap();
        moved.namespace("lab").delete_upload("deleted").await.unwrap();
        moved.move_to(&first).await.unwrap();
        let back = Store::create(&first).await.unwrap();
        assert_eq!((&back.installation, &back.secret), (&store.installation, &store.secret));
        let chunks = async |upload| back.namespace("lab").chunks(upload).await.unwrap().len();
        assert_eq!((chunks("kept").await, chunks("deleted").await), (1, 0));
    }
}
