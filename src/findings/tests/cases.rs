//! Configurations as people really write them. `«old¦new»` marks what a pull request changes.

use super::project::{Files, Project, edited, fixed, source};
use super::{assert_says, comment, names, on_both_engines};
use crate::findings::detectors::missing_provider::stub;
use crate::model::{Analysis, Engine, FindingKind};

on_both_engines!(
    a_shift_is_fixed_with_all_that_refers_to_it,
    a_shift_in_one_instance_of_a_module_moves_the_others_too,
    a_fix_that_does_not_help_is_not_offered_and_the_commands_work,
    the_commands_also_move_what_counts_over_the_same_list,
    a_sensitive_item_is_neither_named_nor_made_a_key,
    a_rename_takes_its_dependents_along,
    a_doubtful_rename_is_settled_by_the_provider,
    a_stub_spares_the_dependents_that_a_targeted_destroy_takes,
    a_scale_down_is_held_back_where_its_value_is_set,
    a_protection_is_read_from_any_kind_of_file,
    a_new_provider_block_in_a_module_is_warned_of,
    a_flag_is_worth_an_apply_only_if_it_is_new_and_orders_something,
);

struct Case {
    project: Project,
    before: Files,
    after: Files,
}

/// A line `# FILE name` starts another file than `main.tf`.
fn both_sides(text: &str) -> [Files; 2] {
    [0, 1].map(|side| {
        let pieces = text.trim_start().split(['«', '»']).enumerate();
        let chosen = pieces.map(|(at, piece)| if at % 2 == 0 { piece } else { piece.split('¦').nth(side).unwrap() });
        let whole = format!("main.tf\n{}", chosen.collect::<String>());
        let files = whole.split("# FILE ").map(|file| file.split_once('\n').unwrap());
        files.map(|(path, text)| (path.to_owned(), text.to_owned())).collect::<Files>()
    })
}

impl Case {
    fn new(engine: Engine, text: &str) -> Self {
        let [before, after] = both_sides(text);
        Self { project: Project::deployed(engine, &before), before, after }
    }

    #[track_caller]
    fn finds(&self, expected: &[&str]) -> Analysis {
        let [_, analysis] = self.project.review(&self.after);
        eprintln!("{}", comment(&analysis));
        assert_eq!(names(&analysis), expected);
        analysis
    }

    /// Applies the first finding's fix, and returns the files.
    #[track_caller]
    fn fix_loses(&mut self, analysis: &Analysis, lost: &[&str]) -> Files {
        let files = fixed(&self.after, analysis);
        assert_eq!(Vec::from_iter(self.project.apply(&files).lost), lost);
        files
    }
}

fn a_shift_is_fixed_with_all_that_refers_to_it(engine: Engine) {
    let mut case = Case::new(
        engine,
        r#"
variable "subnets" {
  type = list(object({ name = string, cidr = string }))
}

variable "enabled" {
  default = true
}

resource "terraform_data" "subnet" {
  count            = var.enabled ? length(var.subnets) : 0 # one for each
  triggers_replace = var.subnets[count.index].cidr
  input = {
    tags = { Name = "${element(var.subnets, count.index).name}-${count.index + 1}", Index = count.index }
    note = <<-TEXT
      subnet ${var.subnets[count.index]["name"]}
    TEXT
  }
}

resource "terraform_data" "route" {
  count            = length(terraform_data.subnet)
  triggers_replace = [terraform_data.subnet[count.index].id, element(terraform_data.subnet.*.id, count.index)]
  depends_on       = [terraform_data.subnet]

  lifecycle {
    replace_triggered_by = [terraform_data.route_table]
  }
}

resource "terraform_data" "route_table" {
  triggers_replace = terraform_data.subnet[0].id
}

resource "terraform_data" "spare" {
  count = length(var.subnets)
  input = "spare-${count.index}"
}
# FILE outputs.tf
output "cidrs" {
  value = [terraform_data.subnet[*].triggers_replace, [for one in terraform_data.subnet : one.triggers_replace]]
}
# FILE terraform.tfvars
subnets = [
  { name = "web", cidr = "10.0.1.0/24" },«
  { name = "jobs", cidr = "10.0.2.0/24" },¦»
  { name = "data", cidr = "10.0.3.0/24" },
  { name = "admin", cidr = "10.0.4.0/24" },
]
"#,
    );
    let analysis = case.finds(&["index-shift"]);
    assert_says(
        &analysis,
        &["`jobs-2` was removed from the `count` list of `terraform_data.subnet`", "`data-3` (2 → 1)"],
    );
    let files = case.fix_loses(&analysis, &["route[1]", "spare[3]", "subnet[1]"]);
    assert!(case.project.is_formatted(&files), "{files:#?}");
    for part in
        ["item.name => item } # one for each", "terraform_data.subnet[each.key].id, terraform_data.subnet[each.key].id"]
    {
        assert!(files["main.tf"].contains(part), "{}", files["main.tf"]);
    }
    assert_eq!(files["outputs.tf"].matches("[for item in(var.enabled ? var.subnets : []) :").count(), 2);
}

fn a_shift_in_one_instance_of_a_module_moves_the_others_too(engine: Engine) {
    let text = r#"
module "ports" {
  source   = "./ports"
  for_each = { eu = [22, «80, ¦»443], us = [25, 8080] }
  ports    = each.value
}
# FILE ports/main.tf
BOMvariable "ports" {}CR
CR
resource "terraform_data" "rule" {CR
  count = length(var.ports)CR
  triggers_replace = { from = var.ports[count.index] }CR
}CR
"#;
    let mut case = Case::new(engine, &text.replace("CR", "\r").replace("BOM", "\u{feff}"));
    let analysis = case.finds(&["index-shift"]);
    let files = case.fix_loses(&analysis, &[r#"module.ports["eu"].rule[1]"#]);
    assert_eq!(
        files["ports/main.tf"],
        case.after["ports/main.tf"]
            .replace("count = length(var.ports)", "for_each = { for item in var.ports : tostring(item) => item }")
            .replace("var.ports[count.index]", "each.value")
    );
}

fn a_fix_that_does_not_help_is_not_offered_and_the_commands_work(engine: Engine) {
    let text = r#"
locals {
  names = [«"it's", "b", "c", "d"¦"d", "c", "it's"»]
}
resource "terraform_data" "node" {
  count = length(local.names)
  input = local.names[count.index]
  triggers_replace = FORCING
}
"#;
    let nodes = |forcing: &str| text.replace("FORCING", forcing);
    let analysis = Case::new(engine, &nodes("\"${local.names[count.index]}-${count.index}\"")).finds(&["index-shift"]);
    assert_says(&analysis, &["Advice (not tested)"]);
    assert_eq!(analysis.findings[0].fix, None);

    let mut case = Case::new(engine, &nodes("local.names[count.index]"));
    let analysis = case.project.inspect(&case.after);
    assert_eq!(names(&analysis), ["index-shift"]);
    for command in &analysis.findings[0].commands {
        let words: Vec<_> = command.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
        case.project.change_state(&case.before, &words);
    }
    assert_eq!(case.project.apply(&case.after).actions, ["delete terraform_data.node[4]"]);
}

fn a_sensitive_item_is_neither_named_nor_made_a_key(engine: Engine) {
    let case = Case::new(
        engine,
        r#"
variable "pins" {
  default   = [«"7301", ¦»"7302", "7303"]
  sensitive = true
}
resource "terraform_data" "card" {
  count            = nonsensitive(length(var.pins))
  triggers_replace = var.pins[count.index]
}
"#,
    );
    let analysis = case.finds(&["index-shift"]);
    assert_says(&analysis, &["`[0]` was removed from the `count` list", "Advice (not tested)"]);
    assert!(!serde_json::to_string(&analysis).unwrap().contains("730"));
}

fn a_rename_takes_its_dependents_along(engine: Engine) {
    let mut case = Case::new(
        engine,
        r#"
module "site" {
  source   = "./site"
  for_each = toset(["a", "b"])
  name     = each.key
}
# FILE site/main.tf
variable "name" {}
resource "terraform_data" "«db¦orders»" {
  count            = 2
  triggers_replace = "${var.name}-${count.index}"
  lifecycle { prevent_destroy = true }
}
resource "terraform_data" "«link¦orders_link»" {
  triggers_replace = terraform_data.«db¦orders»[0].id
}
resource "terraform_data" "user" {
  input = terraform_data.«db¦orders»[*].id
}
"#,
    );
    let analysis = case.finds(&["rename", "lost-protection"]);
    assert_eq!(analysis.findings[1].fix, None);

    case.project.operation.ignore_findings.insert(FindingKind::Rename);
    case.finds(&["lost-protection"]);

    let files = case.fix_loses(&analysis, &[]);
    assert_eq!((files["site/main.tf"].matches("moved {").count(), &files["main.tf"]), (2, &case.after["main.tf"]));
}

fn a_doubtful_rename_is_settled_by_the_provider(engine: Engine) {
    let server = r#"
resource "terraform_data" "«web¦site»" {
  input = { name = "web", zone = "a" }
  SIZE
}
"#;
    let case = Case::new(engine, &server.replace("SIZE", "triggers_replace = \"«small¦large»\""));
    for analysis in case.project.review(&case.after) {
        assert_eq!(names(&analysis), [""; 0]);
    }

    let mut case = Case::new(engine, &server.replace("SIZE", "").replace("\"a\"", "\"«a¦b»\""));
    let analysis = case.finds(&["rename"]);
    case.fix_loses(&analysis, &[]);
}

fn a_stub_spares_the_dependents_that_a_targeted_destroy_takes(engine: Engine) {
    let mut case = Case::new(
        engine,
        r#"
«module "store" {
  source = "./store"
  size   = 3
}¦»
resource "terraform_data" "app" {
  input = «module.store.id¦"none"»
}
# FILE store/main.tf
variable "size" {}
provider "terraform" {}
resource "terraform_data" "db" {
  input = var.size
}
output "id" {
  value = terraform_data.db.id
}
"#,
    );
    let analysis = case.finds(&["missing-provider"]);
    assert_says(&analysis, &["`furrow destroy -target=module.store`", "it would also destroy `terraform_data.app`"]);

    case.project.operation.destroy = true;
    case.project.operation.targets = vec!["module.store".to_owned()];
    assert_says(&case.project.inspect(&case.before), &["also destroys `terraform_data.app`", "```mermaid"]);
    case.fix_loses(&analysis, &["module.store.db"]);
}

fn a_scale_down_is_held_back_where_its_value_is_set(engine: Engine) {
    let mut case = Case::new(
        engine,
        r#"
variable "size" {}
locals {
  size = var.size + 1
}
module "vm" {
  source = "./vm"
  count  = local.size
}
«resource "terraform_data" "group" {}¦»
resource "terraform_data" "balancer" {
  input = jsonencode({ targets = join(",", module.vm[*].id), group = «terraform_data.group.id¦null» })
}
resource "terraform_data" "bystander" {
  input      = "«v1¦v2»"
  depends_on = [module.vm]
}
# FILE vm/main.tf
resource "terraform_data" "vm" {
  lifecycle { ignore_changes = [input] }
}
output "id" {
  value = terraform_data.vm.id
}
# FILE size.auto.tfvars
size = «2¦1»
"#,
    );
    let analysis = case.finds(&["destroy-order"]);
    assert!(!comment(&analysis).contains("bystander`"));
    let mut files = case.fix_loses(&analysis, &[]);
    assert_eq!(files["size.auto.tfvars"], case.before["size.auto.tfvars"]);

    files.insert("size.auto.tfvars".to_owned(), case.after["size.auto.tfvars"].clone());
    assert_eq!(
        case.project.apply(&files).actions,
        ["update terraform_data.balancer", "delete module.vm[2].terraform_data.vm"]
    );
}

fn a_protection_is_read_from_any_kind_of_file(engine: Engine) {
    let case = Case::new(
        engine,
        r#"
resource "terraform_data" "«plain¦renamed»" {
  triggers_replace = «1¦2»
  «lifecycle { prevent_destroy = true }¦»
}
«¦moved {
  from = terraform_data.plain
  to   = terraform_data.renamed
}»
«resource "terraform_data" "overridden" {}
resource "terraform_data" "released" {
  lifecycle { prevent_destroy = true }
}¦»
# FILE a_override.tf
«resource "terraform_data" "overridden" {
  lifecycle { prevent_destroy = true }
}
resource "terraform_data" "released" {
  lifecycle { prevent_destroy = false }
}¦»
# FILE generated.tf.json
{ «"resource": { "terraform_data": { "json": { "lifecycle": { "prevent_destroy": true } } } }¦» }
"#,
    );
    let analysis = case.finds(&["lost-protection"]);
    assert_says(
        &analysis,
        &["`terraform_data.json` had", "`terraform_data.overridden` had", "`terraform_data.renamed` had"],
    );
    assert_says(&analysis, &["With it: 1 replaced, 1 deleted, 2 forgotten"]);
    assert_eq!(analysis.findings[0].cases.len(), 3);
}

fn a_new_provider_block_in_a_module_is_warned_of(engine: Engine) {
    let case = Case::new(
        engine,
        r#"
module "old" {
  source = "./old"
}
module "new" {
  source = "./new"
}
# FILE old/main.tf
provider "terraform" {}
resource "terraform_data" "a" {}
# FILE new/main.tf
«¦provider "terraform" {}»
resource "terraform_data" "a" {}
"#,
    );
    let analysis = case.finds(&["provider-in-module"]);
    assert_says(&analysis, &["`module.new` now configures the provider `terraform`"]);
    assert_eq!(analysis.findings[0].cases.len(), 1);
}

/// The built-in provider takes no arguments, so this stub is read and not planned.
#[test]
fn a_stub_keeps_what_its_provider_needs_and_no_more() {
    let text = r#"
«locals {
  role = "deploy"
}
module "store" {
  source = "./store"
  count_of_disks = 3
  role = local.role
}¦»
# FILE store/main.tf
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}
variable "count_of_disks" {}
variable "role" {}
locals {
  arn    = "arn:${var.role}"
  unused = aws_ebs_volume.disk.id
}
provider "aws" {
  assume_role {
    role_arn = local.arn # not ours
  }
}
resource "aws_ebs_volume" "disk" {}
"#;
    let stubbed = |text: &str| {
        let [before, after] = both_sides(text);
        let places = [vec!["module.store"]].into();
        Some(edited(&after, &stub::edits(&source(Engine::Tofu, &after), &source(Engine::Tofu, &before), &places)?))
    };
    let files = stubbed(text).unwrap();
    let call = "module \"store\" {\n  source = \"./stubs/store\"\n  role   = local.role\n}\n";
    assert_eq!(files["main.tf"].trim_start(), format!("locals {{\n  role = \"deploy\"\n}}\n\n{}\n{call}", stub::MARK));
    let module = &files["stubs/store/main.tf"];
    assert!(
        ["hashicorp/aws", "variable \"role\"", "arn:${var.role}", "# not ours"]
            .iter()
            .all(|part| module.contains(part))
    );
    assert!(!module.contains("disk"), "{module}");

    // A provider that is configured from one of the doomed resources cannot outlive it.
    assert_eq!(stubbed(&text.replace("local.arn", "local.unused")), None);
}

fn a_flag_is_worth_an_apply_only_if_it_is_new_and_orders_something(engine: Engine) {
    let case = Case::new(
        engine,
        r#"
resource "terraform_data" "alone" {
  lifecycle { create_before_destroy = «false¦true» }
}
resource "terraform_data" "inherits" {
  lifecycle { create_before_destroy = «false¦true» }
}
resource "terraform_data" "«old¦renamed»" {
  input = terraform_data.inherits.id
  lifecycle { create_before_destroy = true }
}
«¦moved {
  from = terraform_data.old
  to   = terraform_data.renamed
}»
resource "terraform_data" "used" {
  count = 2
  lifecycle { create_before_destroy = «false¦true» }
}
resource "terraform_data" "user" {
  input = terraform_data.used[*].id
}
"#,
    );
    let analysis = case.project.inspect(&case.after);
    assert!(analysis.must_apply);
    assert_says(&analysis, &["records `create_before_destroy` for `terraform_data.used` in the state"]);
}

fn the_commands_also_move_what_counts_over_the_same_list(engine: Engine) {
    let mut case = Case::new(
        engine,
        r#"
locals {
  names = ["alpha", «"bravo", ¦»"charlie"]
}
resource "terraform_data" "subnet" {
  count            = length(local.names)
  triggers_replace = local.names[count.index]
}
resource "terraform_data" "association" {
  count            = length(local.names)
  triggers_replace = terraform_data.subnet[count.index].id
}
"#,
    );
    for command in &case.project.inspect(&case.after).findings[0].commands {
        let words = shell_words::split(command).unwrap();
        case.project.change_state(&case.after, &Vec::from_iter(words[1..].iter().map(String::as_str)));
    }
    assert_eq!(Vec::from_iter(case.project.apply(&case.after).lost), ["association[3]", "subnet[3]"]);
}
