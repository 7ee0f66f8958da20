fn main() -> std::process::ExitCode {
    furrow::run()
}
