"""Routing: gateways look for the quickest path, and each observes only paths through its VPN."""

import networkx as nx

import fccma2b_env

# Invented link latencies, in milliseconds. A GraphML, GML, JSON or edge-list file works too.
network = nx.Graph()
network.add_weighted_edges_from(
    [
        ("Lisbon", "Madrid", 6),
        ("Lisbon", "London", 22),
        ("Madrid", "Paris", 11),
        ("Madrid", "Milan", 18),
        ("London", "Amsterdam", 8),
        ("Paris", "Frankfurt", 5),
        ("Amsterdam", "Frankfurt", 6),
        ("Frankfurt", "Vienna", 7),
        ("Milan", "Vienna", 14),
        ("Paris", "Milan", 12),
    ],
    weight="latency",
)

problem = fccma2b_env.from_network(
    network,
    source="Lisbon",
    target="Vienna",
    paths=5,
    groups={
        "north": ["London", "Amsterdam"],
        "south": ["Milan", "Vienna"],
        "centre": ["Paris", "Frankfurt"],
    },
    periods=[1, 1, 4],  # the gateway that sees the best path decides least often
    horizon=50_000,
)
print(problem.describe(), end="\n\n")

for policy in ("aae-lcb", "aae-aae", "co-ucb", "random"):
    regret = fccma2b_env.evaluate(policy, problem, runs=5, seed=0).regret
    print(f"{policy:8} mean regret {regret.mean():8,.0f}")
