"""Runs the rows of the flit-level reference tables, for the validation test and the benchmark."""

import harness

# The statistic of the synthetic workload for each column of the BookSim2 table.
STATISTICS = {"packet_latency": "packet_latency_cycles", "hops": "routers_crossed",
              "network_latency": "network_latency_cycles",
              "accepted_flit_rate": "accepted_flit_rate"}


def read_rows():
    """Returns all rows but those of min_adapt, which does not adapt in BookSim2."""
    rows = harness.read_reference_rows("noc/booksim.csv")
    return [row for row in rows if row["routing"] != "min_adapt"]


def run_row(row, seed):
    """Returns desim's statistics by column."""
    config = harness.get_reference_path("noc") / row["config"]
    result = harness.run_for_json("booksim", config, *row["overrides"].split(), f"seed={seed}")
    workload = result["results"]["workload"]
    return {column: workload[name] for column, name in STATISTICS.items() if name in workload}


def get_expected_values(row):
    return {column: float(row[column]) for column in STATISTICS if row[column]}


def compute_errors(row, seed_count):
    """Returns the relative error of the mean over the seeds, for each column that the row has."""
    runs = [run_row(row, seed) for seed in range(1, seed_count + 1)]
    return {column: sum(run[column] for run in runs) / seed_count / expected - 1
            for column, expected in get_expected_values(row).items()}
