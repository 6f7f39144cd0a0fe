//! Divides the process's AWS settings between the store's bucket and EC2, so that the bucket's keys never go to EC2.

use std::sync::atomic::{AtomicBool, Ordering};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

/// A variable with this before its usual name is for the bucket alone.
const BUCKET_PREFIX: &str = "SWEEPGRID_STORE_";
const STATIC_KEYS: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
/// The sets of settings that each give credentials. Without a whole set, the S3 client would ask the machine's metadata
/// address, which is seldom what was meant.
const CREDENTIALS: [&[Key]; 5] = [
    &[Key::AccessKeyId],
    &[Key::WebIdentityTokenFile, Key::RoleArn],
    &[Key::ContainerCredentialsRelativeUri],
    &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    &[Key::MetadataEndpoint],
];

/// Whether this process has opened a bucket with the keys in its plain `AWS_` variables.
static BUCKET_HAS_PLAIN_KEYS: AtomicBool = AtomicBool::new(false);

pub fn has_aws_credentials(builder: &AmazonS3Builder) -> bool {
    CREDENTIALS.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
}

/// The settings in the variables whose names are `prefix` and then the usual name.
fn settings(prefix: &str) -> Vec<(Key, String)> {
    let setting = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let name = name.to_str()?.strip_prefix(prefix).filter(|name| name.starts_with("AWS_"))?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(setting).collect()
}

fn builder(plain: Vec<(Key, String)>, with_plain_keys: bool, own: Vec<(Key, String)>) -> AmazonS3Builder {
    let plain = plain.into_iter().filter(|(key, _)| with_plain_keys || !STATIC_KEYS.contains(key));
    plain.chain(own).fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

/// The settings for the store's bucket: the plain variables, overridden by the bucket's own.
pub(super) fn bucket_settings() -> AmazonS3Builder {
    let own = settings(BUCKET_PREFIX);
    let has_own_keys = own.iter().any(|(key, _)| *key == Key::AccessKeyId);
    BUCKET_HAS_PLAIN_KEYS.store(!has_own_keys, Ordering::Relaxed);
    builder(settings(""), !has_own_keys, own)
}

/// The settings for any other service: the plain variables, less the keys if those have opened the store's bucket.
pub fn ambient_aws_settings() -> AmazonS3Builder {
    builder(settings(""), !BUCKET_HAS_PLAIN_KEYS.load(Ordering::Relaxed), Vec::new())
}
