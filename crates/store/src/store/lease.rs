//! Locks a store in a bucket, with an object that the holder keeps reading. No clocks are compared.
//!
//! A process that wants the lease marks the object as questioned, and takes the lease if the holder does not answer
//! within [`ANSWER_WITHIN`]. A holder that reads its object unquestioned thus knows that nobody can take over for that
//! long. So the holder writes only when it is asked, and an idle one adds no versions to the bucket.

use std::time::Duration;

use object_store::PutMode;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::conditions::EtagForm;
use super::objects::{Objects, encode};
use super::{Error, envelope};

const RENEW_EVERY: Duration = Duration::from_secs(2);
const ANSWER_WITHIN: Duration = Duration::from_secs(12);
/// How long the holder acts on one renewal. The rest of [`ANSWER_WITHIN`] is for the requests that it has under way.
const TERM: Duration = Duration::from_secs(8);
const CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
struct Record {
    holder: String,
    /// Makes each write a new version, even where the ETag is a hash of the content.
    nonce: u64,
    questioned: bool,
}

/// The object of one lease.
#[derive(Clone)]
pub struct LeaseObject {
    pub objects: Objects,
    pub path: Path,
    pub form: EtagForm,
}

pub struct Lease {
    object: LeaseObject,
    holder: String,
    renewing: JoinHandle<()>,
}

enum Vacancy {
    Absent,
    /// The holder has not answered, and the object has this ETag.
    Abandoned(String),
}

impl LeaseObject {
    /// Returns the ETag and the record. A damaged record is nobody's.
    async fn read(&self) -> Result<Option<(String, Record)>, Error> {
        let Some((etag, sealed)) = self.objects.get_with_etag(&self.path).await? else { return Ok(None) };
        let record = match envelope::open_with_version(&self.path, &sealed) {
            // A holder of format 1 cannot read a question. It rewrites its lease unasked, which is as good as an answer.
            Ok((1, _)) => Record { questioned: true, ..Record::default() },
            Ok((_, body)) => serde_json::from_slice(body).unwrap_or_default(),
            Err(Error::Damaged { .. }) => Record::default(),
            Err(error) => return Err(error),
        };
        Ok(Some((etag, record)))
    }

    /// Writes over the version `etag`, or creates the object. Returns false if another write came first.
    async fn write(&self, holder: &str, questioned: bool, etag: Option<&str>) -> Result<bool, Error> {
        let body = encode(&self.path, &Record { holder: holder.into(), nonce: fastrand::u64(..), questioned })?;
        match etag {
            Some(etag) => self.objects.put_if_match(&self.path, &body, etag, self.form).await,
            None => self.objects.put_sealed(&self.path, envelope::seal(&body).into(), PutMode::Create).await,
        }
    }

    /// Asks whether the holder is alive. Returns `None` if it is.
    async fn question(&self) -> Result<Option<Vacancy>, Error> {
        let Some((etag, record)) = self.read().await? else { return Ok(Some(Vacancy::Absent)) };
        if !record.questioned {
            self.write(&record.holder, true, Some(&etag)).await?;
        }
        let mut asked = None;
        loop {
            let read_at = Instant::now();
            let Some((etag, record)) = self.read().await? else { return Ok(Some(Vacancy::Absent)) };
            let (question, since) = asked.get_or_insert_with(|| (etag.clone(), Instant::now()));
            if !record.questioned || etag != *question {
                return Ok(None);
            }
            if read_at >= *since + ANSWER_WITHIN {
                return Ok(Some(Vacancy::Abandoned(etag)));
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// Returns whether the lease is free, and if so removes what a dead holder has left.
    pub async fn clear_if_abandoned(&self) -> Result<bool, Error> {
        match self.question().await? {
            None => Ok(false),
            Some(Vacancy::Absent) => Ok(true),
            // The write comes first, because it fails if the holder has answered after all.
            Some(Vacancy::Abandoned(etag)) => match self.write("", true, Some(&etag)).await? {
                true => self.objects.delete(&self.path).await.map(|()| true),
                false => Ok(false),
            },
        }
    }

    /// Extends the guard if the lease is still ours. Returns false if it is known not to be.
    async fn renew(&self, holder: &str) -> Result<bool, Error> {
        let started = Instant::now();
        let Some((etag, record)) = self.read().await?.filter(|(_, record)| record.holder == holder) else {
            return Ok(false);
        };
        if !record.questioned || self.write(holder, false, Some(&etag)).await? {
            self.objects.lease_guard.last_until(started + TERM);
        }
        Ok(true)
    }

    /// Returns only when the lease is lost. While renewals fail the guard runs out, and the next that succeeds lets
    /// the holder go on.
    async fn keep_renewing(self, holder: String) {
        loop {
            sleep(RENEW_EVERY).await;
            match timeout(TERM, self.renew(&holder)).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => return self.objects.lease_guard.end(),
                Ok(Err(error)) => tracing::debug!("cannot renew the store's lease: {error}"),
                Err(_) => tracing::debug!("cannot renew the store's lease: the bucket does not answer"),
            }
        }
    }

    /// Takes the lease, or returns `None` if another process has it.
    pub async fn take(self) -> Result<Option<Lease>, Error> {
        let holder = uuid::Uuid::new_v4().to_string();
        let replaced = match self.question().await? {
            None => return Ok(None),
            Some(Vacancy::Absent) => None,
            Some(Vacancy::Abandoned(etag)) => Some(etag),
        };
        let started = Instant::now();
        // A write that the client has repeated fails on its own first try, so the record decides.
        if !self.write(&holder, false, replaced.as_deref()).await? && !self.is_held_by(&holder).await? {
            return Ok(None);
        }
        self.objects.lease_guard.last_until(started + TERM);
        let renewing = tokio::spawn(self.clone().keep_renewing(holder.clone()));
        Ok(Some(Lease { object: self, holder, renewing }))
    }

    async fn is_held_by(&self, holder: &str) -> Result<bool, Error> {
        Ok(self.read().await?.is_some_and(|(_, record)| record.holder == holder))
    }
}

impl Lease {
    /// Waits until another process has taken the lease.
    pub async fn lost(&mut self) {
        if !self.renewing.is_finished() {
            let _ = (&mut self.renewing).await;
        }
    }

    pub async fn release(mut self) {
        self.renewing.abort();
        self.lost().await;
        let LeaseObject { objects, path, .. } = &self.object;
        let delete = async { if self.object.renew(&self.holder).await? { objects.delete(path).await } else { Ok(()) } };
        let _ = timeout(2 * RENEW_EVERY, delete).await;
        objects.lease_guard.lift();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;
    use object_store::throttle::{ThrottleConfig, ThrottledStore};

    use super::*;
    use crate::store::objects::ExistenceCheck;

    const HOUR: Duration = Duration::from_secs(3600);

    /// One process's view of the lease, through a link that can be made to hang.
    fn process(bucket: &Arc<InMemory>) -> (LeaseObject, impl Fn(Duration) + use<>) {
        let link = Arc::new(ThrottledStore::new(Arc::clone(bucket), ThrottleConfig::default()));
        let objects = Objects::new(Arc::clone(&link), ExistenceCheck::ByWriteError);
        let delay = move |delay| link.config_mut(|config| config.wait_get_per_call = delay);
        (LeaseObject { objects, path: "lease".into(), form: EtagForm::AsGiven }, delay)
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_writes_only_to_answer_and_keeps_its_lease() {
        let bucket = Arc::default();
        let (holder, rival) = (process(&bucket).0, process(&bucket).0);
        let lease = holder.clone().take().await.unwrap().unwrap();
        let version = async || holder.read().await.unwrap().unwrap().0;
        let first = version().await;
        sleep(HOUR).await;
        assert_eq!((version().await, holder.objects.lease_guard.holds()), (first, true));
        assert!(rival.clone().take().await.unwrap().is_none());

        lease.release().await;
        let start = Instant::now();
        assert!(rival.take().await.unwrap().is_some() && start.elapsed().is_zero());
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_that_is_cut_off_stops_before_one_of_two_rivals_takes_over() {
        let bucket = Arc::default();
        let (holder, delay) = process(&bucket);
        let mut lease = holder.clone().take().await.unwrap().unwrap();
        delay(HOUR);
        let stopped = async {
            holder.objects.lease_guard.run_out().await;
            Instant::now()
        };
        let (stopped, one, other) = tokio::join!(stopped, process(&bucket).0.take(), process(&bucket).0.take());
        assert!(stopped.elapsed() >= ANSWER_WITHIN - TERM);
        assert!(one.as_ref().unwrap().is_some() != other.as_ref().unwrap().is_some());
        assert!(matches!(holder.objects.replace(&"a".into(), &1).await, Err(Error::LeaseInDoubt)));
        delay(Duration::ZERO);
        lease.lost().await;
        lease.release().await;
        assert!(holder.read().await.unwrap().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_goes_on_after_an_outage_in_which_nobody_took_over() {
        let (holder, delay) = process(&Arc::default());
        let _lease = holder.clone().take().await.unwrap().unwrap();
        delay(HOUR);
        sleep(HOUR / 2).await;
        assert!(matches!(holder.objects.delete(&"a".into()).await, Err(Error::LeaseInDoubt)));
        delay(Duration::ZERO);
        holder.objects.lease_guard.renewed().await;
        holder.objects.replace(&"a".into(), &1).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_of_format_1_keeps_its_lease_untouched_while_it_renews_it() {
        let (object, _) = process(&Arc::default());
        let renew = async |nonce: u32| {
            let body = format!(r#"["earlier",{nonce}]"#);
            let sealed = format!("sweepgrid 1 {}\n{body}", blake3::hash(body.as_bytes()));
            object.objects.put_sealed(&object.path, sealed.into(), PutMode::Overwrite).await.unwrap();
        };
        renew(1).await;
        let holder = async {
            sleep(RENEW_EVERY).await;
            assert!(object.objects.get_sealed(&object.path).await.unwrap().unwrap().starts_with(b"sweepgrid 1 "));
            renew(2).await;
        };
        assert!(tokio::join!(object.clone().take(), holder).0.unwrap().is_none());
        assert!(object.take().await.unwrap().is_some());
    }
}
