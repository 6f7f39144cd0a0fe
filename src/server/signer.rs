//! Signs short-lived keys and tickets, which this process can verify without storing them. A restart voids them all.

use tokio::time::Instant;

use crate::api::KEY_LIFETIME;

pub struct Signer {
    secret: [u8; 32],
    start: Instant,
}

/// The time at which a key or a ticket was made, with a random part that makes it unique.
pub struct Stamp(String);

impl Signer {
    pub fn new() -> Self {
        let random = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()].concat();
        Self { secret: blake3::derive_key("sweepgrid access key 1", &random), start: Instant::now() }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp(format!("{}-{}", self.start.elapsed().as_millis(), uuid::Uuid::new_v4().simple()))
    }

    fn signature(&self, Stamp(stamp): &Stamp, purpose: &[&str]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.secret);
        for part in [&stamp.as_str()].into_iter().chain(purpose) {
            hasher.update(&part.len().to_le_bytes()).update(part.as_bytes());
        }
        hasher.finalize()
    }

    pub fn sign(&self, stamp: &Stamp, purpose: &[&str]) -> String {
        format!("{}.{}", stamp.0, self.signature(stamp, purpose))
    }

    /// Returns the stamp of `signed`, if this process signed it for this purpose and it has not expired.
    pub fn verify(&self, signed: &str, purpose: &[&str]) -> Option<Stamp> {
        let (stamp, signature) = signed.split_once('.')?;
        let (made_at_millis, _) = stamp.split_once('-')?;
        let age = self.start.elapsed().as_millis().checked_sub(made_at_millis.parse().ok()?)?;
        let stamp = Stamp(stamp.into());
        // Hashes compare in constant time.
        let is_authentic = blake3::Hash::from_hex(signature).ok()? == self.signature(&stamp, purpose);
        (is_authentic && age < KEY_LIFETIME.as_millis()).then_some(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_secret_holds_for_its_purpose_its_lifetime_and_its_process_alone() {
        let (signer, restarted) = (Signer::new(), Signer::new());
        let signed = signer.sign(&signer.stamp(), &["read", "a", "bc"]);
        assert_ne!(signed, signer.sign(&signer.stamp(), &["read", "a", "bc"]));
        tokio::time::advance(KEY_LIFETIME / 2).await;
        assert!(signer.verify(&signed, &["read", "a", "bc"]).is_some());
        assert!(signer.verify(&signed, &["read", "ab", "c"]).is_none());
        assert!(restarted.verify(&signed, &["read", "a", "bc"]).is_none());
        assert!(signer.verify(&format!("1{signed}"), &["read", "a", "bc"]).is_none());
        tokio::time::advance(KEY_LIFETIME / 2).await;
        assert!(signer.verify(&signed, &["read", "a", "bc"]).is_none());
    }
}
