//! Short-lived secrets that this process can recognise without keeping them. A restart voids them all.

use tokio::time::Instant;

use crate::api::KEY_LIFETIME;

pub struct Mint {
    secret: [u8; 32],
    start: Instant,
}

/// When a secret was made, and what sets it apart from others of that moment.
pub struct Stamp(String);

impl Mint {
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

    /// `None` unless we signed it for this purpose, and it has not expired.
    pub fn verify(&self, signed: &str, purpose: &[&str]) -> Option<Stamp> {
        let (stamp, signature) = signed.split_once('.')?;
        let age = self.start.elapsed().as_millis().checked_sub(stamp.split_once('-')?.0.parse().ok()?)?;
        let stamp = Stamp(stamp.into());
        // Hashes compare in constant time.
        let ours = blake3::Hash::from_hex(signature).ok()? == self.signature(&stamp, purpose);
        (ours && age < KEY_LIFETIME.as_millis()).then_some(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_secret_holds_for_its_purpose_its_lifetime_and_its_process_alone() {
        let (mint, restarted) = (Mint::new(), Mint::new());
        let signed = mint.sign(&mint.stamp(), &["read", "a", "bc"]);
        assert_ne!(signed, mint.sign(&mint.stamp(), &["read", "a", "bc"]));
        tokio::time::advance(KEY_LIFETIME / 2).await;
        assert!(mint.verify(&signed, &["read", "a", "bc"]).is_some());
        assert!(mint.verify(&signed, &["read", "ab", "c"]).is_none());
        assert!(restarted.verify(&signed, &["read", "a", "bc"]).is_none());
        assert!(mint.verify(&format!("1{signed}"), &["read", "a", "bc"]).is_none());
        tokio::time::advance(KEY_LIFETIME / 2).await;
        assert!(mint.verify(&signed, &["read", "a", "bc"]).is_none());
    }
}
