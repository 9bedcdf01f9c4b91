//! Copy programs: type maps reduced to runs, strides and tables, with the element types gone.
//!
//! Every rewrite here keeps the bytes and their order. Displacements wrap, because a partial sum
//! may overflow where the whole, which [`Shape`](super::shape::Shape) has checked, does not.

use std::sync::Arc;

use super::layout::{self, Layout};
use super::walk::Runs;
use super::{Datatype, Primitive};

/// A part with at most this many runs is spelt out in its parent's table. The bound keeps a
/// program's size in proportion to the description of its type.
pub(super) const FEW_RUNS: u64 = 16;

/// A long table of differing runs is cut into equal ones if that makes at most this many of each.
/// A mispredicted branch on a run's length costs more than that many moves of a known length.
const MOST_CUTS: u64 = 4;

pub(super) struct Program {
    pub item: Step,
    /// As many items as a message can hold, so that one program serves every count.
    pub items: Step,
}

impl Program {
    /// Compiles the inner types and then `datatype`, each only once and without recursion.
    #[cold]
    pub fn of(datatype: &Datatype) -> &Self {
        let mut path = vec![(datatype, datatype.constructor().children())];
        while let Some((current, children)) = path.last_mut() {
            if let Some(child) = children.find(|child| child.0.program.get().is_none()) {
                path.push((child, child.constructor().children()));
            } else {
                current.0.program.get_or_init(|| Self::compile(current));
                path.pop();
            }
        }
        datatype.program()
    }

    fn compile(datatype: &Datatype) -> Self {
        let item: Step = layout::evaluate(datatype.constructor())
            .expect("the same arithmetic succeeded when the type was made");
        let most = i64::MAX as u64 / item.size.max(1);
        let items = item.clone().repeated(most, datatype.extent());
        Self { item, items }
    }
}

/// `size` packed bytes, laid out in memory relative to displacement `at`.
#[derive(Clone)]
pub(super) struct Step {
    pub at: i64,
    pub size: u64,
    /// The number of runs, where two that touch may still count as two.
    pub runs: u64,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Run,
    /// Runs of `len` bytes.
    Strided {
        len: u64,
        stride: i64,
    },
    /// Runs of `len` bytes at irregular places.
    Indexed {
        len: u64,
        displacements: Arc<[i64]>,
    },
    Ragged(Arc<Table>),
    /// Copies of a body that is more than one run.
    Repeat {
        body: Arc<Step>,
        stride: i64,
    },
    /// Steps in turn, each with the packed offset at which it starts.
    Sequence(Arc<[(u64, Step)]>),
}

/// Runs of differing lengths.
pub(super) struct Table {
    pub displacements: Box<[i64]>,
    /// The packed offset of each run, and then that of the end.
    pub offsets: Box<[u64]>,
}

impl Step {
    const EMPTY: Self = Self::run(0, 0);

    const fn run(at: i64, size: u64) -> Self {
        Self { at, size, runs: 1, kind: Kind::Run }
    }

    fn repeated(self, count: u64, stride: i64) -> Self {
        if count == 0 || self.size == 0 {
            return Self::EMPTY;
        }
        if count == 1 {
            return self;
        }
        let (at, size, runs) = (self.at, self.size * count, self.runs * count);
        // Whether the next copy starts just where one more turn of the inner loop would.
        let continues =
            |each: u64, inner: i64| inner.wrapping_mul((self.size / each) as i64) == stride;
        let kind = match &self.kind {
            Kind::Run if stride == self.size as i64 => return Self::run(at, size),
            Kind::Run => Kind::Strided { len: self.size, stride },
            Kind::Strided { len, stride } if continues(*len, *stride) => self.kind,
            Kind::Repeat { body, stride } if continues(body.size, *stride) => self.kind,
            Kind::Repeat { .. } if self.runs <= FEW_RUNS => {
                let mut table = Joiner::default();
                table.push(self);
                return table.finish().repeated(count, stride);
            }
            _ => Kind::Repeat { body: Arc::new(Self { at: 0, ..self }), stride },
        };
        Self { at, size, runs, kind }
    }
}

impl Layout for Step {
    fn element(primitive: Primitive) -> Self {
        Self::run(0, primitive.size())
    }

    fn inner(datatype: &Datatype) -> Self {
        datatype.program().item.clone()
    }

    fn shift(mut self, bytes: i64) -> Option<Self> {
        self.at = self.at.wrapping_add(bytes);
        Some(self)
    }

    fn repeat(self, count: u64, stride: i64) -> Option<Self> {
        Some(self.repeated(count, stride))
    }

    fn join(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let mut joiner = Joiner::default();
        for part in parts {
            joiner.push(part?);
        }
        Some(joiner.finish())
    }

    fn resize(self, _: i64, _: i64) -> Option<Self> {
        Some(self)
    }
}

/// Strings steps together, and gathers the small ones into tables.
#[derive(Default)]
struct Joiner {
    steps: Vec<(u64, Step)>,
    size: u64,
    /// The runs of the table in the making, as displacement and length.
    runs: Vec<(i64, u64)>,
}

impl Joiner {
    fn push(&mut self, step: Step) {
        match step.kind {
            _ if step.size == 0 => {}
            Kind::Run => self.push_run(step.at, step.size),
            _ if step.runs <= FEW_RUNS => {
                Runs::new(&step, 0..step.size).for_each(|(at, len)| self.push_run(at, len));
            }
            _ => {
                self.close_table();
                self.push_step(step);
            }
        }
    }

    fn push_run(&mut self, at: i64, len: u64) {
        match self.runs.last_mut() {
            Some(last) if last.0.wrapping_add_unsigned(last.1) == at => last.1 += len,
            _ => self.runs.push((at, len)),
        }
    }

    fn push_step(&mut self, step: Step) {
        let offset = self.size;
        self.size += step.size;
        self.steps.push((offset, step));
    }

    fn close_table(&mut self) {
        let runs = std::mem::take(&mut self.runs);
        let Some(&(first, len)) = runs.first() else {
            return;
        };
        let same_len = runs.iter().all(|run| run.1 == len);
        let mut strides = runs.windows(2).map(|pair| pair[1].0.wrapping_sub(pair[0].0));
        let stride = strides.next().unwrap_or(0);
        if same_len && strides.all(|other| other == stride) {
            return self.push_step(Step::run(first, len).repeated(runs.len() as u64, stride));
        }
        let size = runs.iter().map(|run| run.1).sum();
        let common = runs.iter().fold(0, |common, run| gcd(run.1, common));
        let (count, cuts) = (runs.len() as u64, size / common);
        let (runs, kind) = if same_len || (count > FEW_RUNS && cuts <= MOST_CUTS * count) {
            let cut = |&(at, len): &(i64, u64)| {
                (0..len / common).map(move |i| at.wrapping_add_unsigned(i * common))
            };
            let displacements = runs.iter().flat_map(cut).collect();
            (cuts, Kind::Indexed { len: common, displacements })
        } else {
            let ends = runs.iter().scan(0, |end, run| {
                *end += run.1;
                Some(*end)
            });
            let table = Table {
                displacements: runs.iter().map(|run| run.0).collect(),
                offsets: std::iter::once(0).chain(ends).collect(),
            };
            (count, Kind::Ragged(Arc::new(table)))
        };
        self.push_step(Step { at: 0, size, runs, kind });
    }

    fn finish(mut self) -> Step {
        self.close_table();
        if self.steps.len() < 2 {
            return self.steps.pop().map_or(Step::EMPTY, |(_, step)| step);
        }
        Step {
            at: 0,
            size: self.size,
            runs: self.steps.iter().map(|(_, step)| step.runs).sum(),
            kind: Kind::Sequence(self.steps.into()),
        }
    }
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
