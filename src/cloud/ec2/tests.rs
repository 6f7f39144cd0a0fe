//! The provider against a cloud that misbehaves.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Redirect};
use futures::stream;

use super::client::{LONGEST_REPLY, RETRIES};
use super::mock::*;
use super::*;
use crate::engine::{Launch, Power};
use crate::fault::FaultKind::{CloudFailed, CredentialsRefused, LaunchRefused};

const RUN: &str = "RunInstances";

async fn launch(provider: &Arc<dyn Provider>) -> Launch {
    provider.launch(&"w1".into(), b"hush hush").await
}

fn ours(id: &str, state: &str, more: &str) -> String {
    instance(id, &["ours", "lab/cloud", "w1"], state, more)
}

#[test]
fn a_spec_that_cannot_work_is_refused_by_its_field() {
    let problem = |spec: api::Ec2, local, ambient| {
        Ec2.check(&workers(&spec), Allowed { local, ambient }).err().map(|invalid| invalid.to_string())
    };
    let good = spec("https://cloud.example.org");
    let ambient = api::Ec2 { secret_ref: None, ..good.clone() };
    assert_eq!(problem(good.clone(), false, false), None);
    assert!(problem(ambient.clone(), true, false).unwrap().contains("--allow-ambient-credentials"));
    assert!(problem(ambient.clone(), false, true).unwrap().starts_with("spec.workers.ec2.endpoint"));
    assert_eq!(problem(ambient.clone(), true, true), None);
    assert_eq!(problem(api::Ec2 { endpoint: None, ..ambient }, false, true), None);
    assert!(problem(api::Ec2 { image_id: None, ..good.clone() }, false, false).unwrap().contains("give imageId"));
    for key in ["Name", "sweepgrid.dev/pool", "AWS:x", ""] {
        let tagged = api::Ec2 { tags: Some([(key.into(), "x".into())].into()), ..good.clone() };
        assert!(problem(tagged, false, false).unwrap().starts_with(&format!("spec.workers.ec2.tags[{key:?}]")));
    }
}

#[test]
fn a_place_is_a_region_of_a_cloud_however_it_is_spelt() {
    let location = |spec: api::Ec2| Ec2.location(&workers(&spec));
    let lab = spec("https://cloud.example.org");
    let aws = spec("https://ec2.eu-west-3.api.aws");
    assert_eq!(location(lab.clone()), location(api::Ec2 { image_id: None, ..spec("https://Cloud.example.org:443/") }));
    assert_eq!(location(aws.clone()), location(api::Ec2 { endpoint: None, ..aws.clone() }));
    assert_ne!(location(lab.clone()), location(aws));
    assert_ne!(location(lab.clone()), location(api::Ec2 { region: "other".into(), ..lab }));
}

#[tokio::test]
async fn a_launch_template_may_be_named_by_its_id() {
    let mut mock = Mock::launching(|_, _| launched("i-1")).await;
    mock.spec.launch_template = Some(api::LaunchTemplate { id: Some("lt-1".into()), name: None, version: None });
    launch(&mock.provider()).await;
    assert_eq!(mock.calls(RUN)[0]["LaunchTemplate.LaunchTemplateId"], "lt-1");
}

#[tokio::test]
async fn a_launch_carries_every_field_and_the_tags() {
    let mut mock = Mock::launching(|_, _| launched("i-1")).await;
    mock.spec.launch_template =
        Some(api::LaunchTemplate { id: None, name: Some("t".into()), version: Some("3".into()) });
    mock.spec.spot = Some(true);
    mock.spec.security_group_ids = Some(vec!["sg-1".into(), "sg-2".into()]);
    mock.spec.tags = Some([("team".into(), "R&D = fun".into())].into());
    assert_eq!(launch(&mock.provider()).await, Launch::Accepted("i-1".into()));
    let call = &mock.calls(RUN)[0];
    for (name, value) in [
        ("MaxCount", "1"),
        ("ImageId", "ami-1"),
        ("InstanceType", "c5.large"),
        ("UserData", "aHVzaCBodXNo"),
        ("InstanceInitiatedShutdownBehavior", "terminate"),
        ("DisableApiTermination", "false"),
        ("LaunchTemplate.LaunchTemplateName", "t"),
        ("LaunchTemplate.Version", "3"),
        ("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"),
        ("SecurityGroupId.2", "sg-2"),
        ("TagSpecification.1.Tag.1.Value", "ours"),
        ("TagSpecification.1.Tag.2.Value", "lab/cloud"),
        ("TagSpecification.1.Tag.3.Value", "w1"),
        ("TagSpecification.2.ResourceType", "volume"),
        ("TagSpecification.2.Tag.5.Value", "R&D = fun"),
    ] {
        assert_eq!(call[name], value, "{name}");
    }
}

#[tokio::test]
async fn a_launch_is_refused_only_when_no_vm_can_exist_and_is_sent_once() {
    for (status, code, refused, kind, remedy) in [
        (400, "InvalidAMIID.NotFound", true, LaunchRefused, "check spec.workers.ec2"),
        (400, "VcpuLimitExceeded", true, LaunchRefused, "quota"),
        (500, "InsufficientInstanceCapacity", true, LaunchRefused, "subnetIds"),
        (401, "AuthFailure", true, CredentialsRefused, "Secret \"aws\""),
        (403, "UnauthorizedOperation", true, CredentialsRefused, "ec2:RunInstances"),
        (403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", true, LaunchRefused, "create-service-linked-role"),
        (400, "RequestExpired", true, CredentialsRefused, "clock"),
        (400, "IdempotentParameterMismatch", false, CloudFailed, "looked up"),
        (500, "InternalError", false, CloudFailed, "health"),
        (503, "Unavailable", false, CloudFailed, "health"),
        (500, "VcpuLimitExceeded", false, CloudFailed, "health"),
    ] {
        let mock = Mock::launching(move |_, _| error(status, code, "Its own\n words &amp; more.")).await;
        let outcome = launch(&mock.provider()).await;
        let (Launch::Refused(fault) | Launch::Unknown(fault)) = &outcome else { panic!("{code}") };
        assert_eq!((matches!(outcome, Launch::Refused(_)), fault.kind, mock.calls(RUN).len()), (refused, kind, 1));
        assert!(fault.message.starts_with(&format!("RunInstances: {code}: Its own words & more; ")), "{fault}");
        assert!(fault.message.contains(remedy), "{fault}");
    }
}

#[tokio::test]
async fn tags_are_kept_out_of_the_metadata_only_where_their_keys_would_be_refused() {
    let mock = Mock::launching(|call, _| match call.get("MetadataOptions.InstanceMetadataTags") {
        Some(_) => launched("i-1"),
        None => error(400, "InvalidParameterValue", "'sweepgrid.dev/pool' is not a valid tag key. Tag keys must match"),
    })
    .await;
    assert!(matches!(launch(&mock.provider()).await, Launch::Accepted(_)));
    assert_eq!(mock.calls(RUN)[1]["MetadataOptions.InstanceMetadataTags"], "disabled");
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_is_unknown_and_is_not_shown() {
    let answers: [fn() -> axum::response::Response; 6] = [
        || reply(200, "<html>private</html>"),
        || reply(403, "private"),
        || reply(200, "<RunInstancesResponse><instancesSet/></RunInstancesResponse>"),
        || reply(200, Body::from_stream(stream::iter([Ok("<RunInstancesResponse>"), Err("cut")]))),
        || launched(&"i".repeat(LONGEST_REPLY)),
        || Redirect::temporary("/private").into_response(),
    ];
    for answer in answers {
        let mock = Mock::launching(move |_, _| answer()).await;
        let Launch::Unknown(fault) = launch(&mock.provider()).await else { panic!() };
        assert!(!fault.message.contains("private"), "{fault}");
        assert_eq!(mock.calls(RUN).len(), 1);
    }
}

#[tokio::test]
async fn a_launch_that_times_out_is_unknown() {
    let mock = Mock::launching(|_, _| {
        tokio::time::pause();
        reply(200, Body::from_stream(stream::pending::<Result<String, String>>()))
    })
    .await;
    assert!(matches!(launch(&mock.provider()).await, Launch::Unknown(fault) if fault.message.contains("timed out")));
}

#[tokio::test]
async fn a_refused_connection_has_made_no_vm() {
    // Bound and not listening, so that the port stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let outcome = launch(&provider(&spec(&format!("http://{}", socket.local_addr().unwrap())))).await;
    assert!(matches!(outcome, Launch::Refused(fault) if fault.message.contains("cannot connect")));
}

#[tokio::test]
async fn user_data_is_neither_quoted_nor_sent_when_too_long() {
    let mock = Mock::launching(|call, _| error(400, "InvalidParameterValue", &call["UserData"])).await;
    let provider = mock.provider();
    for (length, words) in [(16_385, "has 16385 bytes"), (16_384, "InvalidParameterValue: …; ")] {
        let Launch::Refused(fault) = provider.launch(&"w1".into(), &vec![b'x'; length]).await else { panic!() };
        assert!(fault.message.contains(words), "{fault}");
    }
    assert_eq!(mock.calls(RUN).len(), 1);
}

#[tokio::test]
async fn throttling_is_waited_out_with_the_same_token_but_not_for_ever() {
    let throttled = || error(503, "RequestLimitExceeded", "Slow down");
    let brief = Mock::launching(move |_, n| if n < 2 { throttled() } else { launched("i-1") }).await;
    let lasting = Mock::launching(move |_, _| throttled()).await;
    let providers = [brief.provider(), lasting.provider()];
    let outcomes = tokio::join!(launch(&providers[0]), launch(&providers[1]));
    assert!(matches!(outcomes, (Launch::Accepted(_), Launch::Refused(_))));
    assert_eq!(brief.calls(RUN)[0], brief.calls(RUN)[2]);
    assert_eq!(lasting.calls(RUN).len(), RETRIES as usize + 1);
}

#[tokio::test]
async fn the_next_subnet_is_tried_only_for_lack_of_capacity() {
    let mut mock = Mock::launching(|call, _| match &*call["SubnetId"] {
        "a" => error(500, "InsufficientInstanceCapacity", "Full"),
        "b" => error(500, "InternalError", "Oops"),
        _ => launched("i-1"),
    })
    .await;
    mock.spec.subnet_ids = Some(["a", "b", "c"].map(Into::into).into());
    assert!(matches!(launch(&mock.provider()).await, Launch::Unknown(_)));
    mock.spec.subnet_ids = Some(["a", "c", "d"].map(Into::into).into());
    assert_eq!(launch(&mock.provider()).await, Launch::Accepted("i-1".into()));
    let calls = mock.calls(RUN);
    assert_eq!(calls.iter().map(|call| &*call["SubnetId"]).collect::<String>(), "abac");
    assert_eq!(calls[0]["ClientToken"], calls[2]["ClientToken"]);
    assert_ne!(calls[0]["ClientToken"], calls[1]["ClientToken"]);
}

#[tokio::test]
async fn a_repeated_launch_waits_for_the_listing_and_adopts_what_it_shows() {
    let mock = Mock::new(|call, n| match &*call["Action"] {
        RUN => error(500, "InternalError", "Oops"),
        _ if n < 2 => page(&[instance("i-2", &["ours", "lab/cloud", "w2"], "running", "")], ""),
        _ => page(&[ours("i-1", "pending", "")], ""),
    })
    .await;
    let provider = mock.provider();
    assert!(matches!(launch(&provider).await, Launch::Unknown(_)));
    assert!(matches!(launch(&provider).await, Launch::Unknown(_)));
    assert_eq!(launch(&provider).await, Launch::Accepted("i-1".into()));
    assert_eq!(launch(&mock.provider()).await, Launch::Accepted("i-1".into()));
    assert_eq!(mock.calls(RUN).len(), 1);
}

#[tokio::test]
async fn a_launch_that_left_no_vm_can_be_repeated_after_the_lag() {
    let mock = Mock::launching(|_, n| if n == 0 { reply(502, "") } else { launched("i-1") }).await;
    let provider = mock.provider();
    assert!(matches!(launch(&provider).await, Launch::Unknown(_)));
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs_f64(LAG)).await;
    tokio::time::resume();
    assert_eq!(launch(&provider).await, Launch::Accepted("i-1".into()));
}

#[tokio::test]
async fn a_listing_has_all_pages_and_nothing_of_others_though_filters_are_ignored() {
    const SPOT: &str = "Server.SpotInstanceTermination: Spot instance termination";
    let mut mock = Mock::new(|call, _| {
        let addresses = "<reason/><privateIpAddress>10.0.0.1</privateIpAddress><ipAddress>192.0.2.1</ipAddress>";
        let first = ours("i-1", "running", addresses);
        let others = [&["theirs", "lab/cloud", "w1"][..], &["ours", "lab/cloud/sweep", "w1"], &[]];
        match call.get("NextToken").map(String::as_str) {
            None => page(&[first, ours("i-2", "stopping", "<ipAddress>-oProxyCommand=x</ipAddress>")], "a+b"),
            Some("a+b") => page(&others.map(|tags| instance("i-9", tags, "running", "")), "c"),
            _ => {
                let taken = ours("i-4", "terminated", &format!("<stateReason><message>{SPOT}</message></stateReason>"));
                page(&[first, ours("i-3", "stopped", "<reason>User initiated</reason>"), taken], "")
            }
        }
    })
    .await;
    let listed = mock.provider().list().await.unwrap();
    assert_eq!(
        listed.iter().map(|vm| (&*vm.id, vm.power, vm.address.as_deref(), vm.reason.as_deref())).collect::<Vec<_>>(),
        [
            ("i-1", Power::On, Some("10.0.0.1"), None),
            ("i-2", Power::Ending, None, None),
            ("i-3", Power::Off, None, Some("User initiated")),
            ("i-4", Power::Gone, None, Some(SPOT)),
        ]
    );
    mock.spec.use_public_address = Some(true);
    let listed = mock.provider().list().await.unwrap();
    assert_eq!((listed[0].address.as_deref(), listed[1].address.as_deref()), (Some("192.0.2.1"), None));
}

#[tokio::test]
async fn a_part_of_a_listing_is_an_error() {
    let seconds: [fn() -> axum::response::Response; 5] = [
        || error(400, "InvalidPaginationToken", "Stale"),
        || reply(200, "<DescribeInstancesResponse><reservationSet></reservationSet>"),
        || reply(200, "<DescribeInstancesResponse/>"),
        || reply(200, "<Other><reservationSet/></Other>"),
        || page(&[], "endless"),
    ];
    for second in seconds {
        let mock =
            Mock::new(move |_, n| if n == 0 { page(&[ours("i-1", "running", "")], "a") } else { second() }).await;
        assert_eq!(mock.provider().list().await.unwrap_err().kind, CloudFailed);
    }
}

#[tokio::test]
async fn a_listing_survives_a_passing_failure() {
    let mock = Mock::new(|_, n| if n == 0 { error(503, "Unavailable", "Busy") } else { page(&[], "") }).await;
    assert_eq!(mock.provider().list().await, Ok(vec![]));
}

#[tokio::test]
async fn an_unknown_or_protected_instance_spares_no_other() {
    let mock = Mock::new(|call, _| match call.values().find(|id| ["i-gone", "i-kept"].contains(&id.as_str())) {
        Some(id) if id == "i-gone" => error(400, "InvalidInstanceID.NotFound", "No such"),
        Some(_) => error(400, "OperationNotPermitted", "Protected"),
        None => reply(200, "<TerminateInstancesResponse><instancesSet/></TerminateInstancesResponse>"),
    })
    .await;
    let provider = mock.provider();
    assert_eq!(provider.terminate(&[]).await, Ok(()));
    assert_eq!(provider.terminate(&["i-gone".into(), "i-1".into()]).await, Ok(()));
    assert!(provider.terminate(&["i-kept".into(), "i-2".into()]).await.unwrap_err().message.contains("Protected"));
    let alone = mock.calls("TerminateInstances").into_iter().filter(|call| !call.contains_key("InstanceId.2"));
    assert_eq!(alone.map(|call| call["InstanceId.1"].clone()).collect::<Vec<_>>(), ["i-gone", "i-1", "i-kept", "i-2"]);
}
