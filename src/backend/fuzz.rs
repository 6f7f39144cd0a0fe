//! Whatever a site says or has in its files, reading it never panics, and what is read can be written again.

use super::grid_engine::GridEngine;
use super::grid_engine::tests::LISTING;
use super::htcondor::HtCondor;
use super::oar::Oar;
use super::pbs::{self, Pbs};
use super::scheduler::tests::{intent, ran};
use super::scheduler::{Scheduler, SubmitAnswer};
use super::slurm::Slurm;
use crate::fuzz;
use crate::wire::call::{self, Claim, Inspection, Reply, Request, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::job_spec::JobSpec;
use crate::wire::journal::Entry;
use crate::wire::line::{Line, lines};
use crate::wire::relay::{Kept, Question};
use crate::wire::{archive, inbox, journal, log, pack, relay};

const OUTPUT: [&str; 16] = [
    LISTING,
    "7.1-2:1\nmax_aj_tasks 5\n",
    "job_number: 2\nerror reason 3: 01/01/2027 11:15:30 [1000:153]: error\n",
    "OAR_JOB_ID=7\nOAR_JOB_ID=9\nOAR_ARRAY_ID=7\n",
    r#"{"9": {"array_index": "2"}, "7": {"array_index": 1}}"#,
    r#"{"1": "Finishing", "3": "Error"}"#,
    r#"{"1": [{"date": 1, "type": "WALLTIME", "description": "d"}]}"#,
    "2026-01-01 00:00:00> [1] BESTEFFORT_KILL: [MetaSched] kill the besteffort job 1\n",
    "2026-01-01 00:00:00> [1] RESUBMIT_JOB_AUTOMATICALLY: job 1 => 2)\n",
    "12;cluster\n",
    "7[].server\n    max_array_size = 10\n",
    pbs::tests::LISTING,
    "12_0|RUNNING|None\n12_[1-3,7%2]|PENDING|QOSMaxWallDurationPerJobLimit\n13_1|OUT_OF_MEMORY|x\n",
    "MaxArraySize            = 10\n12.0 - 12.1\n",
    "12.0 - 12.1\n",
    r#"[{"ClusterId": 1, "ProcId": 1, "JobStatus": 2, "NumShadowStarts": 1, "ShadowBday": 1700000000, "RemoteHost": "slot1@w.pool"}]"#,
];

#[test]
fn scheduler_output_gives_no_more_ids_than_there_are_jobs() {
    let (intent, schedulers): (_, [&dyn Scheduler; 5]) = (intent(), [&Oar, &Slurm, &GridEngine, &Pbs, &HtCondor]);
    fuzz::each_text(&OUTPUT, 2, |text| {
        for scheduler in schedulers {
            if let SubmitAnswer::Accepted(ids) = scheduler.parse_submit(&intent, &ran(Some(0), text, text)) {
                assert_eq!(ids.len(), intent.packs.len());
            }
            assert!(scheduler.parse_found(&intent, text).unwrap_or_default().len() <= intent.packs.len());
            let _ = (
                scheduler.parse_states(&["3.1".into(), "10[1].pbs0".into()], text),
                scheduler.parse_reasons(text),
                scheduler.parse_resubmissions(text),
            );
            assert_ne!(scheduler.largest_array(text), Some(0));
        }
    });
}

/// Gives every line a right checksum, or hardly any mutation would get past that check.
fn sealed(bytes: &[u8]) -> Vec<u8> {
    let body = |line: &[u8]| line.iter().rposition(|byte| *byte == b'\t').unwrap_or(line.len());
    lines(bytes).flat_map(|line| Line::new(&String::from_utf8_lossy(&line[..body(line)])).end()).collect()
}

#[test]
fn what_is_read_of_a_journal_a_pack_or_a_call_is_the_same_when_written_again() {
    let mut samples: Vec<_> =
        fuzz::fixture("site").into_iter().map(|(_, bytes)| bytes).filter(|bytes| bytes.contains(&b'\t')).collect();
    let inspection =
        Inspection { claim: Claim::Runner, journal: b"x".into(), more: true, fault: "f".into(), node: "n".into() };
    samples.push(call::encode_replies(&[
        Reply::Inspected(inspection),
        Reply::Ran(ran(Some(1), "a", "b")),
        Reply::Done,
    ]));
    let post = Request::Post { shard: "s".into(), job: 1, take: Take::Job, messages: JobMessage::Cancel.encode() };
    samples.push(
        call::Call {
            requests: vec![post, Request::Stage { shard: "s".into(), files: vec![("a".into(), vec![0])] }],
            ..call::Call::default()
        }
        .encode(),
    );
    samples.extend([
        Question::Sync { epoch: 1, inbox: 2, offset: 3, journal: b"j".into() }.encode(4),
        Question::Keep { what: Kept::Artifact(Default::default(), 5), offset: 6, bytes: b"b".into() }.encode(7),
        relay::Answer::Granted { job_spec: b"b".into(), pack: b"p".into(), loaded: true }.encode(),
        relay::Answer::Synced { epoch: 1, inbox: 2, messages: b"l".into(), journal: 3 }.encode(),
        archive::header(&[archive::Member::file(b"a/.b/c", 1, false)]),
        log::encode("task", 1, &[b"out".into(), b"err".into()]),
    ]);
    fuzz::each(&samples, 2, |bytes, _| {
        for bytes in [bytes, &sealed(bytes)] {
            let ((entries, taken), (messages, _)) = (journal::read(bytes, true), inbox::read(bytes));
            assert!(taken <= bytes.len() && entries.starts_with(&journal::read(bytes, false).0));
            let entries: Vec<_> = entries.into_iter().filter(|entry| *entry != Entry::Damaged).collect();
            assert_eq!(journal::read(&entries.iter().flat_map(Entry::encode).collect::<Vec<_>>(), false).0, entries);
            assert_eq!(inbox::read(&messages.iter().flat_map(JobMessage::encode).collect::<Vec<_>>()).0, messages);
            if let Ok(tasks) = pack::decode(bytes) {
                assert_eq!(pack::decode(&pack::encode(tasks.clone())), Ok(tasks));
            }
            if let Ok(job_spec) = JobSpec::decode(bytes) {
                assert!(JobSpec::decode(&job_spec.encode()).is_ok_and(|again| again.encode() == job_spec.encode()));
            }
            if let Ok(all) = call::decode_replies(bytes) {
                assert_eq!(call::decode_replies(&call::encode_replies(&all)), Ok(all));
            }
            if let Ok(all) = call::Call::decode(bytes) {
                assert_eq!(call::Call::decode(&all.encode()), Ok(all));
            }
            let members = archive::read_header(bytes).ok().flatten().into_iter().flat_map(|(members, _)| members);
            members.for_each(|member| assert!(!member.path.split(|byte| *byte == b'/').any(|part| part == b"..")));
            if let Ok((job, question)) = Question::decode(bytes) {
                assert_eq!(Question::decode(&question.encode(job)), Ok((job, question)));
            }
            if let Ok(answer) = relay::Answer::decode(bytes) {
                assert_eq!(relay::Answer::decode(&answer.encode()), Ok(answer));
            }
            let _ = log::decode(bytes);
        }
    });
}
