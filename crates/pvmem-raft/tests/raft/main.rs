//! openraft's suites, snapshots, crashes, and the example's cluster.

#[path = "../../examples/cluster/cluster.rs"]
mod cluster;
mod failover;
mod samples;
mod storage;
#[path = "../../examples/cluster/wire.rs"]
mod wire;
