//! What the `Forge` trait promises, checked on every host.

mod access;
mod checks;
mod merges;
mod pulls;
mod setup;
mod threads;
mod webhooks;

/// Makes each named function of a `World` into one test for each host.
macro_rules! on_every_host {
    ($($name:ident),* $(,)?) => {
        super::on_every_host!(@host gitea Gitea $($name)*);
        super::on_every_host!(@host github GitHub $($name)*);
        super::on_every_host!(@host gitlab GitLab $($name)*);
    };
    (@host $module:ident $kind:ident $($name:ident)*) => {
        mod $module {
            use crate::forge::tests::{Kind, World};
            $(
                #[tokio::test]
                async fn $name() {
                    super::$name(World::start(Kind::$kind).await).await;
                }
            )*
        }
    };
}
use on_every_host;
