//! `cargo soak [MINUTES]`: the release binary, or `HARNESS_BINARY`, through rotations, drains and faults while VMs join.
//!
//! It runs in rounds. After each, the cluster has the same size and no fault, so only a leak makes the heap grow.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::aks::{CSRS, next_second, random_name};
use harness::api::{fetch, text};
use harness::joinkeeper::Operator;
use harness::proxy::{Fault, Watches};
use harness::world::World;
use harness::{eventually, tools, until};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const FLAGS: &str =
    "--source own --token-ttl 100s --overlap 15s --recheck-interval 2s --max-restarts-per-hour 240";
/// As in the flags.
const OVERLAP: Duration = Duration::from_secs(15);
/// A VM gets Karpenter's token at launch, and uses it this many seconds later: within the overlap.
const BOOT_SECONDS: u32 = 8;
const FAULT_SECONDS: u32 = 6;
const VMS_IN_A_ROUND: u32 = 50;
/// How many VMs there are before Karpenter removes the oldest.
const FLEET: usize = 30;
/// How many certificate requests outlast a round. Kubernetes would keep them for an hour.
const REQUESTS: usize = 100;

/// The heap may grow for this long, since joinkeeper remembers each VM that left, and each restart, for an hour.
/// What it keeps for longer is one entry for each pool, or a short list.
const LONGEST_MEMORY: Duration = Duration::from_hours(1);
const DEFAULT_MINUTES: u64 = 74;
/// Fewer rounds than this cannot tell a trend from chance.
const FEWEST_ROUNDS: usize = 6;
const MOST_BYTES_FOR_A_VM: f64 = 200.0;
const MOST_NEW_FILES: usize = 4;

/// The process at rest, after a round.
struct Sample {
    at: Duration,
    vms: u32,
    /// The least heap that was seen with each number of open files. A connection takes as much as a small leak
    /// from a hundred VMs, so only readings with equally many can be compared.
    heap_by_files: BTreeMap<usize, f64>,
}

impl Sample {
    /// The files and the heap when the pool of connections was at its fullest.
    fn fullest(&self) -> (usize, f64) {
        let (&files, &heap) = self.heap_by_files.last_key_value().unwrap();
        (files, heap)
    }
}

struct Vm {
    launched: Instant,
    token: String,
}

struct Soak {
    operator: Operator,
    world: World,
    rng: SmallRng,
    claims: VecDeque<String>,
    joined: u32,
    lost: u32,
    /// VMs that were refused after a slow machine had held them up beyond the overlap. They were promised nothing.
    late: u32,
    samples: Vec<Sample>,
}

fn main() -> ExitCode {
    let minutes = std::env::args().nth(1).map_or(DEFAULT_MINUTES, |minutes| {
        minutes.parse().expect("usage: cargo soak [MINUTES]")
    });
    let mut soak = Soak::start();
    let passed = [
        check("the run reaches its end", || {
            soak.run(Duration::from_mins(minutes))
        }),
        check("no VM is lost", || {
            assert!(soak.joined > 0, "no VM joined");
            assert_eq!(soak.lost, 0);
        }),
        check_heap(soak.samples_after(LONGEST_MEMORY)),
        check_files(&soak.samples),
        // A token is made every 50 seconds, and Karpenter may keep one for 250.
        check("rotations do not restart Karpenter", || {
            assert!(soak.world.restarts() * 3 <= soak.world.mints())
        }),
        check("no VM is reported as unexpected", || {
            assert_eq!(soak.operator.reported("UnexpectedJoin"), None)
        }),
        // The silence above means something only if joinkeeper was listening.
        check("a stolen token is noticed", || soak.steal_a_token()),
        // The harness looks for these when a world ends.
        check("there is no panic, leaked token or stray write", || {
            drop(soak)
        }),
    ];
    if passed.contains(&false) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}

/// Prints whether `assertions` hold. A failure ends only this check.
fn check(what: &str, assertions: impl FnOnce()) -> bool {
    let passed = catch_unwind(AssertUnwindSafe(assertions)).is_ok();
    println!("{:7} {what}", if passed { "ok" } else { "FAILED" });
    passed
}

fn skip(what: &str, rounds: usize) -> bool {
    println!("SKIPPED {what}: {rounds} rounds count, which is too few; run for longer");
    true
}

/// The growth is the median of the slopes between all pairs of readings (Theil-Sen), which a few odd ones do not move.
fn check_heap(samples: &[Sample]) -> bool {
    let mut slopes = Vec::new();
    for (index, late) in samples.iter().enumerate() {
        for early in &samples[..index] {
            for (files, before) in &early.heap_by_files {
                if let Some(after) = late.heap_by_files.get(files) {
                    slopes.push((after - before) / f64::from(late.vms - early.vms));
                }
            }
        }
    }
    let rounds = samples.len();
    if rounds < FEWEST_ROUNDS || slopes.is_empty() {
        return skip("the live heap does not grow", rounds);
    }
    slopes.sort_by(f64::total_cmp);
    let growth = slopes[slopes.len() / 2];
    check(
        &format!("the live heap does not grow: {growth:+.0} bytes a VM over {rounds} rounds"),
        || assert!(growth <= MOST_BYTES_FOR_A_VM),
    )
}

fn check_files(samples: &[Sample]) -> bool {
    if samples.len() < FEWEST_ROUNDS {
        return skip("open files do not grow", samples.len());
    }
    let median = |samples: &[Sample]| {
        let mut files: Vec<_> = samples.iter().map(|sample| sample.fullest().0).collect();
        files.sort_unstable();
        files[files.len() / 2]
    };
    let third = samples.len() / 3;
    let (early, late) = (median(&samples[..third]), median(&samples[third * 2..]));
    check(
        &format!("open files do not grow: {early} in the first third, {late} in the last"),
        || assert!(late <= early + MOST_NEW_FILES),
    )
}

impl Soak {
    fn start() -> Self {
        let world = match std::env::var_os("HARNESS_BINARY") {
            Some(binary) => World::new(std::path::absolute(binary).unwrap()),
            None => World::new(tools::release_binary()),
        };
        let (operator, _) = world.protected(&FLAGS.split(' ').collect::<Vec<_>>());
        Self {
            operator,
            world,
            rng: SmallRng::seed_from_u64(1),
            claims: VecDeque::new(),
            joined: 0,
            lost: 0,
            late: 0,
            samples: Vec::new(),
        }
    }

    fn run(&mut self, duration: Duration) {
        let began = Instant::now();
        while began.elapsed() < duration {
            self.round();
            self.come_to_rest();
            let sample = Sample {
                at: began.elapsed(),
                vms: self.joined + self.lost + self.late,
                heap_by_files: self.read_heap(),
            };
            let (files, heap) = sample.fullest();
            println!(
                "minute {:2}: {} joined, {} lost, {} late, {} tokens, {} restarts; {:.0} KiB of heap, {files} files",
                sample.at.as_secs() / 60,
                self.joined,
                self.lost,
                self.late,
                self.world.mints(),
                self.world.restarts(),
                heap / 1024.0,
            );
            self.samples.push(sample);
        }
    }

    /// On a slow machine a second takes longer. Catching up would crowd the faults and shorten the VMs' lives.
    fn round(&mut self) {
        let mut booting = VecDeque::new();
        for second in 0..VMS_IN_A_ROUND + BOOT_SECONDS {
            let began = Instant::now();
            if second % FAULT_SECONDS == 0 {
                disturb(&self.world, &mut self.rng);
            }
            if second < VMS_IN_A_ROUND {
                booting.push_back(Vm {
                    launched: Instant::now(),
                    token: self.world.held(),
                });
            }
            if second >= BOOT_SECONDS {
                self.join(&booting.pop_front().unwrap());
            }
            sleep(Duration::from_secs(1).saturating_sub(began.elapsed()));
        }
    }

    fn join(&mut self, vm: &Vm) {
        let claim = random_name(8);
        let expiry = self.world.expiry(&vm.token);
        let unexpired = expiry.is_some_and(|expiry| expiry > chrono::Utc::now());
        if unexpired && self.world.joins_for(&claim, &vm.token) {
            self.joined += 1;
        } else if vm.launched.elapsed() > OVERLAP {
            self.late += 1;
        } else {
            self.lost += 1;
        }
        self.claims.push_back(claim);
        if self.claims.len() > FLEET {
            let oldest = self.claims.pop_front().unwrap();
            self.world.delete_claim(&oldest);
            self.world.delete_node(&format!("aks-{oldest}"));
        }
    }

    fn come_to_rest(&self) {
        self.end_faults();
        let mut requests = self.world.api.list(CSRS);
        requests.sort_by_key(|request| text(&request["metadata"]["creationTimestamp"]));
        for request in requests.iter().rev().skip(REQUESTS) {
            let name = text(&request["metadata"]["name"]);
            self.world.api.delete(&format!("{CSRS}/{name}"));
        }
        self.operator.assert_running();
        self.world.await_passes();
    }

    /// A watch that is half open stays so until its connection goes.
    fn end_faults(&self) {
        self.world.proxy.heal();
        self.world.proxy.drop_connections();
    }

    /// The least of several readings is one from between two passes.
    fn read_heap(&self) -> BTreeMap<usize, f64> {
        let url = format!("http://{}/metrics", self.operator.address());
        let mut heap_by_files = BTreeMap::new();
        for _ in 0..3 {
            // A connection keeps the buffer that its longest reply needed. The watches resume without a list.
            self.world.proxy.drop_connections();
            for _ in 0..8 {
                sleep(Duration::from_millis(300));
                let (files, metrics) = eventually("joinkeeper answers", || {
                    Some((self.open_files(), fetch(&url)?.1))
                });
                let heap = heap_bytes(&metrics).expect("the binary has joinkeeper_heap_bytes");
                let least = heap_by_files.entry(files).or_insert(heap);
                *least = heap.min(*least);
            }
        }
        heap_by_files
    }

    fn open_files(&self) -> usize {
        let folder = format!("/proc/{}/fd", self.operator.id());
        std::fs::read_dir(folder).unwrap().count()
    }

    fn samples_after(&self, time: Duration) -> &[Sample] {
        &self.samples[self.samples.partition_point(|sample| sample.at < time)..]
    }

    fn steal_a_token(&self) {
        self.end_faults();
        until("the thief is reported", || {
            self.operator.assert_running();
            self.world.request_certificate(&self.world.held(), "thief");
            next_second();
            let report = self.operator.reported("UnexpectedJoin");
            report.is_some_and(|report| report.contains("thief"))
        });
    }
}

fn heap_bytes(metrics: &str) -> Option<f64> {
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("joinkeeper_heap_bytes ")?.parse().ok())
}

fn disturb(world: &World, rng: &mut SmallRng) {
    world.proxy.heal();
    let mut dice = SmallRng::seed_from_u64(rng.random());
    match rng.random_range(0..8) {
        0 => world.proxy.drop_connections(),
        1 => world.proxy.set_watches(
            [Watches::DropEvents, Watches::Gone, Watches::HalfOpen][rng.random_range(0..3)],
        ),
        2 => inject_briefly(world, || Fault::Fail(503)),
        3 | 4 => inject_briefly(world, move || match dice.random_range(0..16) {
            0 => Fault::Hang,
            1 => Fault::LoseReply,
            2 => Fault::Fail(429),
            3 => Fault::Fail(500),
            _ => Fault::None,
        }),
        5 => drop(world.add_pool_node("system", &format!("image-{}", rng.random_range(0..3)))),
        6 => world.annotate("joinkeeper/baseline", Some("garbled")),
        // Seldom enough that some tokens reach their greatest age, and joinkeeper restarts Karpenter itself.
        _ if rng.random_ratio(1, 4) => world.drain_karpenter(),
        _ => {}
    }
}

/// The fault ends by the clock, so that a slow machine cannot stretch it until a token expires.
fn inject_briefly(world: &World, mut fault: impl FnMut() -> Fault + Send + 'static) {
    let end = Instant::now() + Duration::from_secs(FAULT_SECONDS.into());
    world.proxy.inject(move |_| {
        if Instant::now() < end {
            fault()
        } else {
            Fault::None
        }
    });
}
