config = declare_dependency(dependencies: common)
