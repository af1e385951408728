// What a form says beyond the schema: the meaning of choices, and help for an architecture's fields.

import { AGGREGATORS, COMBINATIONS, STATISTICS } from "../format.js";

const MEANINGS = {
  arch: {
    mlp: "ignores the edges",
    sgc: "linear, on 2 hops",
    sign: "linear, on 3 hops side by side",
    s2gc: "linear, on the mean of 10 hops",
    gbp: "2 layers, on 4 weighted hops",
    "pasca-appnp": "2 layers, then 10 hops of predictions",
    "pasca-v1": "2 layers, on 3 weighted hops",
    "pasca-v2": "2 layers, on 6 gated hops",
    "pasca-v3": "3 layers, on 6 gated hops, then smoothing",
    trees: "boosted trees, on neighbours' means and extremes",
  },
  head: { mlp: "a small network", residual: "with residual layers", trees: "boosted trees" },
  message_aggregator: COMBINATIONS,
  post_aggregator: AGGREGATORS,
  pre_aggregator: AGGREGATORS,
  retrain: { close: "only the leading ones", all: "every finalist" },
  statistics: STATISTICS,
  strategy: { ehvi: "learns from earlier trials" },
};

/** A choice by the name that the command line takes, and what it means. */
export const choiceLabel = (name, value) =>
  MEANINGS[name]?.[value] ? `${value}: ${MEANINGS[name][value]}` : value;

export const HELP = {
  blanks: "Read which numbers, dates and flags were blank.",
  codes: "Read each category of many values as a few numbers.",
  correction: "From 0 to 1: how much of its known errors passes along an edge.",
  fastrp: "Read where in the graph a node lies.",
  head: "The part that learns.",
  input_encoding: "Quantiles even out long tails.",
  label_steps: "Read other nodes' training labels this far away.",
  paths: "How many paths through linked tables to read.",
  statistics: "Of the neighbours' columns.",
};
