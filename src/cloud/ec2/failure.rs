//! How a call can fail, what each failure says of its outcome, and what the user can do about it.

use crate::fault::{Fault, FaultKind};

pub enum Failure {
    /// The request was never sent.
    NotSent(Fault),
    /// The request may have been carried out, but no readable reply came back.
    Unanswered(Fault),
    Error(CloudError),
}

/// An error in the API's own form.
pub struct CloudError {
    pub action: &'static str,
    pub status: u16,
    pub code: String,
    pub message: String,
    /// How a message refers to the credentials that signed the request.
    pub credentials: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Throttled,
    /// The zone or the subnet is full. Another subnet may have room.
    NoCapacity,
    Quota,
    Credentials,
    Clock,
    Permission,
    /// The account has never used spot instances, and lacks the role for them.
    NoSpotRole,
    NoSuchInstance,
    /// An earlier launch with the same client token has already made a VM.
    TokenUsed,
    /// Instances are to show their tags in their metadata, where a key may have no slash.
    TagKey,
    BadRequest,
    /// The cloud itself failed, perhaps after it had carried out part of the request.
    Internal,
}

impl CloudError {
    pub fn cause(&self) -> Cause {
        let code = self.code.trim_start_matches("Client.").trim_start_matches("Server.");
        match code {
            "RequestLimitExceeded" | "Throttling" | "ThrottlingException" | "RequestThrottled" => Cause::Throttled,
            "InsufficientInstanceCapacity"
            | "InsufficientCapacity"
            | "InsufficientHostCapacity"
            | "InsufficientReservedInstanceCapacity"
            | "InsufficientVolumeCapacity"
            | "InsufficientFreeAddressesInSubnet"
            | "UnfulfillableCapacity"
            | "SpotMaxPriceTooLow" => Cause::NoCapacity,
            "IdempotentParameterMismatch" | "IdempotentInstanceTerminated" => Cause::TokenUsed,
            "InternalError" | "InternalFailure" | "RequestTimeout" => Cause::Internal,
            _ if !(400..500).contains(&self.status) || self.status == 408 => Cause::Internal,
            // This is how a zone says that it lacks the instance type.
            "Unsupported" if self.action == "RunInstances" => Cause::NoCapacity,
            "InvalidInstanceID.NotFound" | "InvalidInstanceID.Malformed" => Cause::NoSuchInstance,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Cause::NoSpotRole,
            "InvalidParameterValue" if self.message.contains("not a valid tag key") => Cause::TagKey,
            "RequestExpired" => Cause::Clock,
            "AuthFailure" | "InvalidClientTokenId" | "SignatureDoesNotMatch" | "ExpiredToken" => Cause::Credentials,
            "UnauthorizedOperation" | "AccessDenied" => Cause::Permission,
            _ if self.status == 429 => Cause::Throttled,
            _ if matches!(self.status, 401 | 403) => Cause::Credentials,
            _ if code.ends_with("LimitExceeded") || code == "MaxSpotInstanceCountExceeded" => Cause::Quota,
            _ => Cause::BadRequest,
        }
    }

    fn fault(&self) -> Fault {
        use FaultKind::{CloudFailed, CredentialsRefused, LaunchRefused};
        let Self { action, code, message, credentials, .. } = self;
        let refused = if *action == "RunInstances" { LaunchRefused } else { CloudFailed };
        let (kind, remedy) = match self.cause() {
            Cause::Throttled => (CloudFailed, "if this lasts, raise spec.pollInterval".into()),
            Cause::NoCapacity => (refused, "add subnetIds in other zones, or give another instanceType".into()),
            Cause::Quota => (refused, "have the quota raised, or lower spec.workers.max".into()),
            Cause::Credentials => (CredentialsRefused, format!("check {credentials}, and the region")),
            Cause::Clock => (CredentialsRefused, format!("check this machine's clock, and renew {credentials}")),
            Cause::Permission => (CredentialsRefused, format!("allow {credentials} to call ec2:{action}")),
            Cause::NoSpotRole => {
                (refused, "have an administrator run once: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com".into())
            }
            Cause::TokenUsed => (CloudFailed, "the VM of an earlier launch will be looked up".into()),
            Cause::NoSuchInstance | Cause::TagKey | Cause::BadRequest => (refused, "check spec.workers.ec2".into()),
            Cause::Internal => (CloudFailed, "if this lasts, check the cloud's health".into()),
        };
        Fault::new(kind, format!("{action}: {code}: {}; {remedy}", message.trim_end_matches('.')))
    }
}

impl Failure {
    pub fn cause(&self) -> Option<Cause> {
        if let Self::Error(error) = self { Some(error.cause()) } else { None }
    }

    /// Whether the call is certain to have changed nothing in the cloud.
    pub fn did_nothing(&self) -> bool {
        match self {
            Self::NotSent(_) => true,
            Self::Unanswered(_) => false,
            Self::Error(error) => !matches!(error.cause(), Cause::Internal | Cause::TokenUsed),
        }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(fault) | Failure::Unanswered(fault) => fault,
            Failure::Error(error) => error.fault(),
        }
    }
}
