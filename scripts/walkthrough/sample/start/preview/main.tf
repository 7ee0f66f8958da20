variable "hosting_folder" {
  type = string
}

variable "hosting_url" {
  type = string
}

# Deploys the app to a folder named after the workspace, which furrow sets to pr-<number>.
resource "terraform_data" "site" {
  triggers_replace = {
    folder = "${var.hosting_folder}/${terraform.workspace}"
    page   = chomp(file("../app/index.html"))
  }

  provisioner "local-exec" {
    command     = "mkdir -p \"$folder\" && echo \"$page\" > \"$folder/index.html\""
    environment = self.triggers_replace
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "rm \"$folder/index.html\" && rmdir \"$folder\""
    environment = self.triggers_replace
  }
}

output "url" {
  value = "${var.hosting_url}/${terraform.workspace}/"
}
