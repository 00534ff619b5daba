//! Links the `optimize` target without comparison tracing, as `--no-trace-compares` would build it.
//!
//! The hooks record operands for libFuzzer's own byte mutations, which that target replaces. They would take half of its time.

const HOOKS: [&str; 11] = [
    "cov_trace_cmp1",
    "cov_trace_cmp2",
    "cov_trace_cmp4",
    "cov_trace_cmp8",
    "cov_trace_const_cmp1",
    "cov_trace_const_cmp2",
    "cov_trace_const_cmp4",
    "cov_trace_const_cmp8",
    "cov_trace_switch",
    "cov_trace_pc_indir",
    "weak_hook_memcmp",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && matches!(&*target("ARCH"), "x86_64" | "aarch64") {
        for hook in HOOKS {
            println!("cargo::rustc-link-arg-bin=optimize=-Wl,--defsym=__sanitizer_{hook}=ignore_comparison");
        }
    }
}
