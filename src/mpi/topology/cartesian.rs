//! Ranks on a grid.

use super::{Topology, lacking, node, one_each};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

/// A grid of ranks, numbered so that the last coordinate changes fastest.
///
/// ```
/// use weft::mpi::{Cartesian, Mpi};
///
/// Mpi::threads(6, |world| {
///     let mut dims = [0, 0];
///     Cartesian::balance(world.size(), &mut dims)?;
///     assert_eq!(dims, [3, 2]);
///     let torus = world.create_cartesian(&dims, &[true, true])?.unwrap();
///     let (above, below) = torus.cartesian()?.shift(0, 1)?;
///     assert_eq!(below, (torus.rank() + 2) % 6);
///     assert_eq!(above, (torus.rank() + 4) % 6);
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cartesian {
    dims: Vec<u32>,
    periodic: Vec<bool>,
    /// This process's.
    rank: u32,
}

impl Cartesian {
    /// The length of each dimension.
    pub fn dims(&self) -> &[u32] {
        &self.dims
    }

    /// Whether each dimension wraps around.
    pub fn periodic(&self) -> &[bool] {
        &self.periodic
    }

    /// Where `rank` lies.
    pub fn coordinates(&self, rank: impl Into<Rank>) -> Result<Vec<u32>> {
        let mut rest = node(rank.into(), self.dims.iter().product())?;
        let mut coordinates = self.dims.clone();
        for coordinate in coordinates.iter_mut().rev() {
            (rest, *coordinate) = (rest / *coordinate, rest % *coordinate);
        }
        Ok(coordinates)
    }

    /// The rank at `coordinates`, which may lie outside a dimension that wraps around.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<u32> {
        one_each(coordinates.len(), "coordinates", self.dims.len(), "dimensions")?;
        coordinates.iter().enumerate().try_fold(0, |rank, (dimension, &given)| {
            let len = self.dims[dimension];
            let coordinate = self.wrap(dimension, given.into()).ok_or_else(|| {
                let message = format_args!(
                    "coordinate {dimension} is {given}, but that dimension has length {len} and is \
                     not periodic"
                );
                Error::new(ErrorClass::Arg, message)
            })?;
            Ok(rank * len + coordinate)
        })
    }

    /// This rank's source and destination when data moves `by` steps along `dimension`. Past an
    /// edge they are [`Rank::NULL`].
    pub fn shift(&self, dimension: usize, by: i32) -> Result<(Rank, Rank)> {
        let count = self.dims.len();
        if dimension >= count {
            let message = format_args!("there is no dimension {dimension} in a grid of {count}");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        let stride = self.dims[dimension + 1..].iter().product();
        Ok(self.either_side(dimension, stride, by.into()).into())
    }

    /// `stride` is the distance in ranks of one step.
    fn either_side(&self, dimension: usize, stride: u32, by: i64) -> [Rank; 2] {
        let own = self.rank / stride % self.dims[dimension];
        [-by, by].map(|by| match self.wrap(dimension, i64::from(own) + by) {
            Some(coordinate) => (self.rank - own * stride + coordinate * stride).into(),
            None => Rank::NULL,
        })
    }

    fn wrap(&self, dimension: usize, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.dims[dimension].into());
        (self.periodic[dimension] || wrapped == coordinate).then_some(wrapped as u32)
    }
}

impl Communicator {
    /// A communicator on a grid with these lengths, each of which may wrap around. Every rank must
    /// call it with the same arguments; those beyond the grid's size get none.
    pub fn create_cartesian(&self, dims: &[u32], periodic: &[bool]) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Cart_create");
        let made = one_each(periodic.len(), "periodic flags", dims.len(), "dimensions")
            .and_then(|()| self.partition(cart_map(self, dims)?.and(Some(0)), 0));
        Ok(self.report(made)?.map(|made| made.on_grid(dims.into(), periodic.into())))
    }

    /// Its grid. Fails if it has none.
    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => self.report(Err(lacking("a Cartesian topology"))),
        }
    }

    /// The slice of the grid through this rank that has the dimensions marked in `keep`. Every rank
    /// must call it with the same marks.
    pub fn cartesian_sub(&self, keep: &[bool]) -> Result<Self> {
        let _call = self.enter(&"MPI_Cart_sub");
        let grid = self.cartesian()?;
        self.report(one_each(keep.len(), "marks", grid.dims.len(), "dimensions"))?;
        let (mut color, mut dims, mut periodic) = (0, Vec::new(), Vec::new());
        for (dimension, coordinate) in grid.coordinates(grid.rank)?.into_iter().enumerate() {
            if keep[dimension] {
                dims.push(grid.dims[dimension]);
                periodic.push(grid.periodic[dimension]);
            } else {
                color = color * grid.dims[dimension] + coordinate;
            }
        }
        let made = self.report(self.partition(Some(color), 0))?;
        let made = made.filter(|made| made.size() == dims.iter().product()).ok_or_else(|| {
            Error::new(ErrorClass::Arg, "the ranks did not all keep the same dimensions")
        });
        Ok(self.report(made)?.on_grid(dims, periodic))
    }

    fn on_grid(self, dims: Vec<u32>, periodic: Vec<bool>) -> Self {
        let mut stride: u32 = dims.iter().product();
        let grid = Cartesian { dims, periodic, rank: self.rank() };
        let mut neighbors = Vec::new();
        for (dimension, len) in grid.dims.iter().enumerate() {
            stride /= len;
            neighbors.extend(grid.either_side(dimension, stride, 1));
        }
        self.arranged(Topology::Cartesian(grid), neighbors.clone(), neighbors)
    }
}

/// `MPI_Cart_map`: the rank that this process would have on such a grid.
pub fn cart_map(comm: &Communicator, dims: &[u32]) -> Result<Option<u32>> {
    if let Some(dimension) = dims.iter().position(|&len| len == 0) {
        let message = format_args!("dimension {dimension} has length 0, but needs at least 1");
        return Err(Error::new(ErrorClass::Dims, message));
    }
    comm.place_among(dims.iter().fold(1, |nodes, &len| nodes.saturating_mul(len.into())))
}
