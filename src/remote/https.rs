//! HTTP clients for a URL that a pool gives. Anyone who can write a pool chooses the URL, so it must not lead to a
//! metadata service.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{ClientBuilder, Url};

pub const LINK_LOCAL: &str = "link-local and metadata addresses are refused; give the address of the service itself";

/// The message of the innermost error. The outer errors say only that a request failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        // Over IPv6, AWS has its metadata in fd00:ec2::/32.
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2],
    }
}

/// Whether a URL's host is itself a link-local address. No resolver is asked about such a host.
pub fn has_link_local_host(url: &Url) -> bool {
    url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse().is_ok_and(is_link_local)
}

fn vetted(addresses: Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> {
    if addresses.iter().any(|address| is_link_local(address.ip())) {
        return Err(io::Error::other(LINK_LOCAL));
    }
    Ok(addresses)
}

/// A DNS resolver that refuses link-local addresses. It checks the very addresses that are connected to, because a name
/// may resolve differently after any earlier check.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = vetted(tokio::net::lookup_host((name.as_str(), 0)).await?.collect())?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// A client that sends each request once, and only to where it is told.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("sweepgrid/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(10))
}

/// Keeps a client from link-local addresses. It uses no proxy, which would resolve names where we cannot check them.
pub fn guarded(client: ClientBuilder) -> ClientBuilder {
    client.no_proxy().dns_resolver(Resolver)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_refused_if_any_of_its_addresses_is_link_local() {
        let addresses = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        assert!(vetted(addresses(&["192.0.2.1:0", "169.254.7.7:0"])).is_err());
        assert!(vetted(addresses(&["192.0.2.1:0", "[::1]:0"])).is_ok());
    }
}
