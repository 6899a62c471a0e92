//! gVisor's trace points, and the masking of what they carry: no program goes uncounted, and no secret is kept.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/audit/conceal.rs"]
mod conceal;
#[allow(dead_code)]
#[path = "../../src/audit/points.rs"]
mod points;

use points::{Decoder, Loading, Point};

/// What `conceal` needs of its sibling.
mod event {
    pub fn spelled(bytes: &[u8]) -> String {
        String::from_utf8_lossy(bytes).into()
    }
}

const SENTRY_EXEC: u8 = 3;
const SECRET: &str = "\u{2603}canary\u{2603}";

libfuzzer_sys::fuzz_target!(|messages: Vec<(u8, &[u8])>| {
    let loading = [Loading::InTheCall, Loading::AfterTheCall][messages.len() % 2];
    let (mut decoder, mut concealer) = (Decoder::new(loading), conceal::Concealer::default());
    concealer.add(b"NAME", SECRET.as_bytes());
    for (kind, body) in messages {
        decoder.decode(body, &mut drop);
        let mut points = Vec::new();
        decoder.decode(&[&[8, 0, kind % 12, 0, 0, 0, 0, 0], body].concat(), &mut |point| points.push(point));
        if kind % 12 == SENTRY_EXEC {
            assert!(matches!(points[..], [Point::Exec { .. } | Point::Lost { count: 1, .. }]));
        }
        let (before, after) = body.split_at(usize::from(kind).min(body.len()));
        assert!(!concealer.arguments(&[[before, SECRET.as_bytes(), after].concat()]).concat().contains(SECRET));
    }
    decoder.unexplained();
    assert!(decoder.unexplained().is_none());
});
