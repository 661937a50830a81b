module github.com/plegkit/plegkit/hack/tools/apidiff

go 1.26.0

require (
	github.com/stretchr/testify v1.11.1
	golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5
	golang.org/x/tools v0.53.0
)

require (
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)
