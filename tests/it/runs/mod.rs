//! What a run may see and do: the sandbox, steps, engines and private modules.
