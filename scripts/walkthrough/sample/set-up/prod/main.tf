# terraform_data stands in for cloud resources: it needs no provider and no account.

resource "terraform_data" "database" {
  triggers_replace = { zone = "west-1" }
}

resource "terraform_data" "web_server" {
  triggers_replace = { image = "debian-12" }
}

resource "terraform_data" "cache" {
  triggers_replace = { memory = "2 GB" }
}
