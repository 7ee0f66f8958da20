//! Runs the engine on a scratch copy of a plan's source, to prove a fix or to read the graph.
