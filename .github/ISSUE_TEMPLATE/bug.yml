name: Something went wrong
description: A wrong report, a refusal that makes no sense, a crash. For a vulnerability, follow SECURITY.md instead.
labels: [bug]
body:
  - type: textarea
    id: story
    attributes:
      label: What happened, and what did you expect?
      description: Paste the comment that you wrote and furrow's reply, and the smallest configuration that shows it.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: What `furrow --version` and `furrow doctor` print
      render: text
    validations:
      required: true
  - type: textarea
    id: log
    attributes:
      label: The service's log around that time
      description: Read it before you post it. Never attach plan JSON or a state, which hold secrets in clear.
      render: text
