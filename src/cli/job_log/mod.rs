//! Reads a scheduler's log of jobs.

mod ruled;
mod sheet;
mod steps;
mod swf;
mod timestamp;

use std::path::Path;

use encoding_rs::Encoding;

use super::{BadInput, input};
use crate::model::LoggedJob;
use crate::space::sheet::decode_table;

const MOST_BYTES: u64 = 512 << 20;

/// Returns the ID of a user or a partition: its number, or a hash of its name.
pub fn id(text: &str) -> i64 {
    text.trim().parse().unwrap_or_else(|_| {
        let hash = blake3::hash(text.trim().as_bytes());
        i64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
    })
}

fn parse(text: String) -> Result<Vec<LoggedJob>, String> {
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    let mut jobs = if swf::is_swf(&text) { swf::jobs(&text) } else { sheet::jobs(&text) }?;
    jobs.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    Ok(jobs)
}

/// Reads the jobs of a log, in the order of their submission.
pub(super) fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<Vec<LoggedJob>, BadInput> {
    let bytes = input::read(path, MOST_BYTES).map_err(|error| error.to_string());
    let text = bytes.and_then(|bytes| decode_table(&bytes, encoding, "--encoding"));
    text.and_then(parse).map_err(|problem| BadInput(format!("{}: {problem}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Result<Vec<LoggedJob>, String> {
        super::parse(decode_table(bytes, None, "--encoding")?)
    }

    fn times(bytes: &[u8]) -> Vec<[f64; 3]> {
        let jobs = parse(bytes).unwrap();
        jobs.iter().map(|job| [job.submit, job.start, job.end].map(|time| time - jobs[0].submit)).collect()
    }

    #[test]
    fn a_csv_gives_the_same_jobs_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}submit\tstart\tend\r\n0\t1.5\t9\r\n2\t4\t1200\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [
            &b"submit,start,end\n0,1.5,9\n2,4,1200"[..],
            b"\xef\xbb\xbf\"Submit\", \"Start\" , END \r\n\r\n 0, 1.5, 9\r\n,,\r\n2,4,\"1,200\"\r\n",
            b"sep=;\nFile d'attente \xc3\xa9t\xc3\xa9;;\nend;job;start;submit;\n9;\"a;\nb\";1,5;0;\n1 200;c;4;2;\n",
            b"# no header\r0,1.5,9\r2,4,1.2e3\r",
            b"submit (s)   start (s)   end (s)\n----------   ---------   -------\n   0   1.5   9\n   2   4   1200\n",
            b"JobID|Submit|Start|End\n7|2026-01-31T23:59:59|2026-02-01T00:00:00.5|2026-02-01 00:00:08\n\
              8|2026-02-01T00:00:01Z|2026-02-01T01:00:03+01:00|2026-02-01T00:19:59\n",
            b"submission_time,start_time,stop_time\n10:00:00,10:00:01.5,10:00:09\n10:00:02,10:00:04,10:20:00\n",
            b"submit,start,end\n3/4/2026 9:00:00 AM,3/4/2026 09:00:01.5,3/4/2026 9:00:09\n3/4/2026 9:00:02,3/4/2026 9:00:04,3/4/2026 9:20",
            b"submit;start;end\n31/1/2026 23:59:59;1/2/2026 0:00:00.5;01.02.2026 00:00:08\n2026/02/01 0:00:01;1 Feb 2026 0:00:03;1/2/2026 0:19:59",
            b"1700000000000,1700000001500,1700000009000\n1700000002000000000,1700000004000000,1700001200",
 &utf16,
        ] {
            assert_eq!(times(bytes), [[0.0, 1.5, 9.0], [2.0, 4.0, 1200.0]], "{}", String::from_utf8_lossy(bytes));
        }
    }

    #[test]
    fn the_steps_that_sacct_lists_are_no_jobs() {
        for log in [
            "JobID|Submit|Start|End\n7|0|1|9\n7.batch|1|1|9\n7.extern|1|1|9\n7.0|3|3|8\n8|2|4|20\n8.0|4|4|20",
            "JobID|Submit|Start|End|\n7_1|0|1|9|\n7_1.0|1|1|9|\n7_2|2|4|20|\n7_2.0|5|5|20|",
            "JobID|Submit|Start|End\n7+0|0|1|9\n7+0.batch|1|1|9\n7+1|2|4|20\n7+1.0|5|5|20\n7.1+1|6|6|20",
            "Submit,Start,End,JobIDRaw\n1,1,9,7.0\n0,1,9,7\n2,4,20,8\n4,4,20,8.interactive",
            "User|Submit|Start|End\nada|0|1|9\n|1|1|9\n|3|3|8\nada|2|4|20\n|4|4|20",
            "JobID        User Submit Start End State\n\
             --------- ------- ------ ----- --- --------------\n\
             1234567       ada      0     1   9 COMPLETED\n\
             1234567.+              1     1   9 COMPLETED\n\
             12345678+     ada      2     4  20 CANCELLED by 7\n\
             12345678+              4     4  20\n",
            // These have no steps: the ids are HTCondor's and PBS's.
            "JobId,Submit,Start,End\n7.0,0,1,9\n7.1,2,4,20",
            "Job ID,Submit,Start,End\n7.head,0,1,9\n8.head,2,4,20",
        ] {
            assert_eq!(times(log.as_bytes()), [[0.0, 1.0, 9.0], [2.0, 4.0, 20.0]], "{log}");
        }
    }

    #[test]
    fn a_job_that_has_not_started_is_in_flight_and_gives_no_sample() {
        let jobs = parse(b"submit,start,end\n5,,\n6,Unknown,8\n7,0,0\n8,9,NA").unwrap();
        let found: Vec<_> = jobs.iter().map(|job| (job.started, job.end)).collect();
        assert_eq!(found, [(false, f64::INFINITY), (false, 8.0), (false, f64::INFINITY), (true, f64::INFINITY)]);
    }

    #[test]
    fn an_swf_log_gives_its_users_and_partitions() {
        let log = b"; Version: 2.2\n1 10 4 16 2 -1 -1 2 60 -1 1 7 1 -1 2 3 -1 -1\n2 11 5 -1 0 -1 -1 1 60 -1 5 8 1 -1 2 3 -1 -1\n";
        let ran = LoggedJob { submit: 10.0, start: 14.0, end: 30.0, started: true, cpus: 2, user: 7, partition: 3 };
        let cancelled =
            LoggedJob { submit: 11.0, start: 16.0, end: 16.0, started: false, cpus: 0, user: 8, partition: 3 };
        assert_eq!(parse(log).unwrap(), [ran, cancelled]);
    }

    #[test]
    fn a_bad_log_is_refused_with_its_line_and_cause() {
        for (bytes, cause) in [
            (&b""[..], "is empty"),
            (b"submit,start,end,user\n1,2,3,Ren\xe9", "line 2: is not UTF-8; save the file as UTF-8, or name its"),
            (b"submit|start|end\n1|2|9\n2|2|9\n1|3|9\n3|3|9\n1|4|9\n4|4|9", "sacct -X"),
            (b"submit,begin_ms,end\n1,2,3", "submit, start and end"),
            (b"submit,start,end\n1,2,3\n4,soon,6", "line 3: start is \"soon\""),
            (b"submit,start,end\n1,2,3\n4,5", "line 3: has 2 cells"),
            (b"submit,start,end\n1,2,5,3", "line 2: has 4 cells"),
            (b"submit,start,end\n5,2,9", "line 2: starts before it was submitted"),
            (b"submit,start,end\n1,inf,3", "line 2: start is \"inf\""),
            (b"submit,start,end\n#VALUE!,2,3", "line 2: submit is \"#VALUE!\""),
            (b"submit,start,end\n1/2/2026 9:00,1/2/2026 9:05,1/3/2026 9:00", "the day or the month first"),
            (b"submit,start,end\n46095.4166,46095.4168,46095.43", "day numbers"),
            (b"1 10 4 16 2 -1 -1 2 60 -1 1 7 1 -1 2 3 -1 -1\n2 11 5", "line 2"),
        ] {
            assert!(parse(bytes).unwrap_err().contains(cause), "{:?}", parse(bytes));
        }
    }
}
