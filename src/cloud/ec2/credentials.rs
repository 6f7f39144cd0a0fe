//! The keys that sign a call: a Secret's, or the process's own.

use std::time::Duration;

use aws_credential_types::Credentials;
use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};

use crate::fault::{Fault, FaultKind};
use crate::remote::SecretData;
use crate::store::{ambient_aws_settings, has_aws_credentials};

pub enum Source {
    Secret { name: String, keys: Credentials },
    Ambient(AwsCredentialProvider),
}

fn unusable(cause: object_store::Error) -> Fault {
    let message = format!("cannot get the process's own AWS credentials: {cause}; mend its AWS_ variables");
    Fault::new(FaultKind::CredentialsRefused, message)
}

impl Source {
    pub fn secret(name: &str, data: Option<&SecretData>) -> Result<Self, Fault> {
        let bad = |problem: &str| Fault::new(FaultKind::BadSecret, format!("Secret {name:?} {problem}"));
        let data = data.ok_or_else(|| {
            bad("does not exist; create it with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        })?;
        let optional = |key: &str| match data.get(key).map(|bytes| bytes.trim_ascii()) {
            None | Some([]) => Ok(None),
            Some(bytes) if bytes.iter().all(u8::is_ascii_graphic) => Ok(Some(String::from_utf8_lossy(bytes).into())),
            Some(_) => Err(bad(&format!("has spaces or other stray characters in {key}; give the value alone"))),
        };
        let needed = |key: &str| optional(key)?.ok_or_else(|| bad(&format!("has no key {key}; add it")));
        let (id, secret): (String, String) = (needed("AWS_ACCESS_KEY_ID")?, needed("AWS_SECRET_ACCESS_KEY")?);
        let keys = Credentials::new(id, secret, optional("AWS_SESSION_TOKEN")?, None, "Secret");
        Ok(Self::Secret { name: name.into(), keys })
    }

    pub fn ambient(region: &str) -> Result<Self, Fault> {
        Self::chain(ambient_aws_settings(), region)
    }

    /// Builds an S3 client only to get its credential provider, which finds, caches and renews the process's
    /// credentials.
    fn chain(mut builder: AmazonS3Builder, region: &str) -> Result<Self, Fault> {
        if !has_aws_credentials(&builder) {
            return Err(Fault::new(
                FaultKind::CredentialsRefused,
                "the process has no AWS credentials of its own; give spec.workers.ec2.secretRef, or set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a web or pod identity, or AWS_METADATA_ENDPOINT. \
                 Keys that open the store's bucket are not used; give those as SWEEPGRID_STORE_AWS_ACCESS_KEY_ID and \
                 SWEEPGRID_STORE_AWS_SECRET_ACCESS_KEY",
            ));
        }
        // The region decides which host is sent a web identity's token, so the pool's region must look like a real one.
        if builder.get_config_value(&Key::Region).is_none() && super::endpoint::is_aws_region(region) {
            builder = builder.with_region(region);
        }
        let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() };
        let client = builder.with_bucket_name("unused").with_s3_express(false).with_retry(retry).build();
        Ok(Self::Ambient(client.map_err(unusable)?.credentials().clone()))
    }

    pub async fn keys(&self) -> Result<Credentials, Fault> {
        match self {
            Self::Secret { keys, .. } => Ok(keys.clone()),
            Self::Ambient(chain) => {
                let keys = chain.get_credential().await.map_err(unusable)?;
                Ok(Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), None, "ambient"))
            }
        }
    }

    /// How a message refers to these credentials.
    pub fn name(&self) -> String {
        match self {
            Self::Secret { name, .. } => format!("the credentials in Secret {name:?}"),
            Self::Ambient(_) => "the process's own credentials".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pasted_key_is_trimmed_and_a_bad_one_is_named_but_not_shown() {
        let problem = |data: Option<&SecretData>| Source::secret("aws", data).err().unwrap().message;
        assert!(problem(None).starts_with("Secret \"aws\" does not exist"));
        let mut data = SecretData::from([("AWS_ACCESS_KEY_ID".into(), b"id\r\n".to_vec())]);
        assert_eq!(problem(Some(&data)), "Secret \"aws\" has no key AWS_SECRET_ACCESS_KEY; add it");
        data.insert("AWS_SECRET_ACCESS_KEY".into(), b"key = hush".to_vec());
        assert!(problem(Some(&data)).contains("stray characters") && !problem(Some(&data)).contains("hush"));
        data.insert("AWS_SECRET_ACCESS_KEY".into(), b"hush\n".to_vec());
        let keys = Source::secret("aws", Some(&data)).unwrap().keys().await.unwrap();
        assert_eq!((keys.access_key_id(), keys.secret_access_key(), keys.session_token()), ("id", "hush", None));
    }

    #[tokio::test]
    async fn ambient_credentials_need_a_source_that_is_named_in_full() {
        crate::tls::install_provider();
        let with = |key, value| AmazonS3Builder::new().with_config(key, value);
        for builder in [
            AmazonS3Builder::new(),
            with(Key::WebIdentityTokenFile, "/token"),
            with(Key::ContainerCredentialsFullUri, "http://127.0.0.1/"),
        ] {
            assert!(Source::chain(builder, "eu-west-3").err().unwrap().message.contains("no AWS credentials"));
        }
        let builder = with(Key::AccessKeyId, "id").with_secret_access_key("hush").with_token("session");
        let keys = Source::chain(builder, "eu-west-3").unwrap().keys().await.unwrap();
        assert_eq!((keys.access_key_id(), keys.session_token()), ("id", Some("session")));
    }
}
