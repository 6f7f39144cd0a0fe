//! The URL of the EC2 API. Anyone who can write a pool chooses the URL, so it must not lead to a metadata service.

use reqwest::Url;

use super::FIELD;
use crate::api;
use crate::remote::https::{LINK_LOCAL, has_link_local_host};
use crate::space::Invalid;

pub struct Endpoint {
    pub url: Url,
    /// True if the URL is Amazon's own endpoint for the region.
    pub is_aws: bool,
}

impl Endpoint {
    pub fn of(spec: &api::Ec2) -> Result<Self, Invalid> {
        let region = &spec.region;
        let domains = aws_domains(&spec.region);
        let text = spec.endpoint.clone().or_else(|| Some(format!("https://ec2.{region}.{}", domains.first()?)));
        let text = text.ok_or_else(|| {
            let problem = format!("{region:?} is not a region of AWS; give one such as eu-west-3, or an endpoint");
            Invalid::new(format!("{FIELD}.region"), problem)
        })?;
        let invalid = |problem: &str| Invalid::new(format!("{FIELD}.endpoint"), problem);
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| invalid("not a URL; give one such as https://ec2.cloud.example.org:8773"))?;
        let host = url.host_str().unwrap_or_default();
        if has_link_local_host(&url) {
            return Err(invalid(LINK_LOCAL));
        }
        // Only these exact names count, because other names in Amazon's domains belong to its customers.
        let is_aws = (url.scheme(), url.port(), url.path()) == ("https", None, "/")
            && ["ec2", "ec2-fips"]
                .iter()
                .any(|service| domains.iter().any(|domain| host == format!("{service}.{region}.{domain}")));
        Ok(Self { url, is_aws })
    }
}

/// Whether a text has the form of an AWS region. A "region" such as `s3` would make the endpoint's host name that of a
/// bucket, which anybody may own.
pub fn is_aws_region(region: &str) -> bool {
    let Some((names, number)) = region.rsplit_once('-') else { return false };
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase());
    names.contains('-') && names.split('-').all(is_name) && number.parse::<u8>().is_ok()
}

/// The domains under which AWS serves a region, with the usual domain first.
fn aws_domains(region: &str) -> &'static [&'static str] {
    match region.split('-').next() {
        _ if !is_aws_region(region) => &[],
        Some("cn") => &["amazonaws.com.cn", "api.amazonwebservices.com.cn"],
        Some("eusc") => &["amazonaws.eu", "api.amazonwebservices.eu"],
        _ => &["amazonaws.com", "api.aws"],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(region: &str, endpoint: Option<&str>) -> Result<Endpoint, Invalid> {
        Endpoint::of(&api::Ec2 { region: region.into(), endpoint: endpoint.map(Into::into), ..Default::default() })
    }

    #[test]
    fn a_region_has_its_own_endpoint() {
        for (region, url) in [
            ("eu-west-3", "https://ec2.eu-west-3.amazonaws.com/"),
            ("us-gov-west-1", "https://ec2.us-gov-west-1.amazonaws.com/"),
            ("cn-north-1", "https://ec2.cn-north-1.amazonaws.com.cn/"),
        ] {
            let endpoint = of(region, None).unwrap();
            assert_eq!((endpoint.url.as_str(), endpoint.is_aws), (url, true));
        }
        for region in ["s3", "s3-us-west-2", "eu-west", "eu-west-3a"] {
            assert_eq!(of(region, None).err().unwrap().field, "spec.workers.ec2.region");
        }
    }

    #[test]
    fn only_amazons_own_names_count_as_aws() {
        for (url, is_aws) in [
            ("https://ec2-fips.us-east-1.amazonaws.com", true),
            ("https://ec2.us-east-1.api.aws/", true),
            ("http://ec2.us-east-1.amazonaws.com", false),
            ("https://ec2.us-east-1.amazonaws.com.example.org", false),
            ("https://example.execute-api.us-east-1.amazonaws.com", false),
        ] {
            assert_eq!(of("us-east-1", Some(url)).unwrap().is_aws, is_aws, "{url}");
        }
    }

    #[test]
    fn a_link_local_address_is_refused_however_it_is_written() {
        for host in ["169.254.7.7", "0xa9fe0707", "[::ffff:169.254.7.7]", "[fe80::7]", "[fd00:ec2::7]:80"] {
            assert_eq!(of("lab", Some(&format!("http://{host}/"))).err().unwrap().problem, LINK_LOCAL, "{host}");
        }
    }
}
