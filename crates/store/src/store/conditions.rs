//! Tries whether a bucket honours conditional writes, on which the store's identity and its leases depend.

use object_store::path::Path;
use object_store::{PutMode, UpdateVersion};

use super::objects::Objects;
use super::{Error, Location, envelope};

const FOLDER: &str = "probes";

/// How a bucket wants the ETag of an `If-Match` header. Some versions of Ceph compare it with the quotes taken off
/// their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EtagForm {
    AsGiven,
    Unquoted,
}

impl Objects {
    /// Replaces an object if it still has this ETag, and returns whether it had.
    pub async fn put_if_match(&self, path: &Path, body: &[u8], etag: &str, form: EtagForm) -> Result<bool, Error> {
        let etag = if form == EtagForm::Unquoted { etag.trim_matches('"') } else { etag };
        let version = UpdateVersion { e_tag: Some(etag.into()), version: None };
        match self.put_sealed(path, envelope::seal(body).into(), PutMode::Update(version)).await {
            Err(Error::Access(object_store::Error::Precondition { .. })) => Ok(false),
            written => written,
        }
    }

    async fn probe(&self, path: &Path, location: &Location) -> Result<EtagForm, Error> {
        let refuse = |fault| Err(Error::Unconditional { location: location.clone(), fault });
        let create = async |body: &[u8]| self.put_sealed(path, envelope::seal(body).into(), PutMode::Create).await;
        create(b"1").await?;
        if create(b"2").await? {
            return refuse("ignores If-None-Match");
        }
        let Some((etag, _)) = self.get_with_etag(path).await? else { return refuse("does not show a new object") };
        for form in [EtagForm::AsGiven, EtagForm::Unquoted] {
            if self.put_if_match(path, b"3", &etag, form).await? {
                return match self.put_if_match(path, b"4", &etag, form).await? {
                    true => refuse("ignores If-Match"),
                    false => Ok(form),
                };
            }
        }
        refuse("refuses every If-Match")
    }

    pub async fn try_conditions(&self, location: &Location) -> Result<EtagForm, Error> {
        let path = [FOLDER, &uuid::Uuid::new_v4().to_string()].into_iter().collect();
        let form = self.probe(&path, location).await;
        let deleted = self.delete(&path).await;
        form.and_then(|form| deleted.map(|()| form))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::mock::{Bucket, Quirks};

    #[tokio::test]
    async fn a_bucket_is_used_as_it_wants_or_refused_by_its_fault_and_nothing_is_left_in_it() {
        let plain = Quirks::default();
        for (quirks, expected) in [
            (plain, Ok(EtagForm::AsGiven)),
            (Quirks { conflicts: 1, ..plain }, Ok(EtagForm::AsGiven)),
            (Quirks { wants_unquoted_etags: true, ..plain }, Ok(EtagForm::Unquoted)),
            (Quirks { ignores_if_none_match: true, ..plain }, Err("ignores If-None-Match")),
            (Quirks { ignores_if_match: true, ..plain }, Err("ignores If-Match")),
        ] {
            let bucket = Bucket::start(quirks).await;
            let found = bucket.store().etag_form().await.map_err(|error| match error {
                Error::Unconditional { fault, .. } => fault,
                other => panic!("{other}"),
            });
            assert_eq!((found, bucket.is_empty()), (expected, true));
        }
    }
}
