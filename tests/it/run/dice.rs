//! Seeded chance, for the tests that play random work. `SEEDS=100..200` runs other seeds than a test's own.

pub struct Dice(u64);

impl Dice {
    pub fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.roll(from.len())].clone()
    }
}

/// Plays each seed, also after one has failed.
pub fn play_each(own: &[u64], play: fn(u64, Dice)) {
    let range = |text: String| text.split_once("..").map(|(first, end)| first.parse().unwrap()..end.parse().unwrap());
    let seeds = std::env::var("SEEDS").map_or(own.into(), |text| Vec::from_iter(range(text).expect("FIRST..END")));
    let has_failed = |&seed: &u64| std::panic::catch_unwind(|| play(seed, Dice(seed))).is_err();
    assert_eq!(Vec::from_iter(seeds.into_iter().filter(has_failed)), [0; 0], "these seeds failed");
}
