# terraform_data stands in for cloud resources: it needs no provider and no account.

resource "terraform_data" "orders_database" {
  triggers_replace = { zone = "west-1" }
}

resource "terraform_data" "web_server" {
  triggers_replace = { image = "debian-13" }
}

resource "terraform_data" "cdn" {
  triggers_replace = { domain = "shop.example.com" }
}
