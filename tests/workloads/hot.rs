mod shapes {
    #[inline(never)]
    pub fn hot(rounds: u64) -> u64 {
        (0..rounds).fold(1, |x: u64, i| x.wrapping_mul(31) / (i | 1) + i)
    }
}

fn main() {
    let start = std::time::Instant::now();
    let mut sum = std::env::args().count() as u64;
    while start.elapsed().as_millis() < 300 {
        sum = shapes::hot(1_000_000 + sum % 2);
    }
    println!("{}", sum);
}
