.PHONY: node-tools
node-tools:
	hack/tools.sh node
