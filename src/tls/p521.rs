//! Key exchange on the curve P-521, which ring lacks. It is the only one that an ARC CE offers by default.

use p521::elliptic_curve::sec1::ToSec1Point;
use p521::{PublicKey, SecretKey, ecdh};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

#[derive(Debug)]
pub struct Group;

struct Exchange {
    secret: SecretKey,
    public: Box<[u8]>,
}

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut bytes = [0; 66];
        SystemRandom::new().fill(&mut bytes).map_err(|_| Error::FailedToGetRandomBytes)?;
        // Of 521 random bits, only one choice in 2^260 is not a key.
        bytes[0] &= 1;
        let secret = SecretKey::from_slice(&bytes).map_err(|_| Error::FailedToGetRandomBytes)?;
        Ok(Box::new(Exchange { public: secret.public_key().to_sec1_point(false).as_bytes().into(), secret }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer = PublicKey::from_sec1_bytes(peer).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        let shared = ecdh::diffie_hellman(self.secret.to_nonzero_scalar(), peer.as_affine());
        Ok(SharedSecret::from(&shared.raw_secret_bytes()[..]))
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_get_one_secret_and_a_point_off_the_curve_is_refused() {
        let ours = Group.start().unwrap();
        let mut point = ours.pub_key().to_vec();
        assert_eq!((point[0], point.len()), (4, 133), "TLS asks for the uncompressed form");
        let theirs = Group.start_and_complete(&point).unwrap();
        assert_eq!(ours.complete(&theirs.pub_key).unwrap().secret_bytes(), theirs.secret.secret_bytes());
        point[132] ^= 1;
        assert!(Group.start().unwrap().complete(&point).is_err());
    }
}
