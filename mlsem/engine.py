"""What a package that builds on mlsem, such as `bayes`, may use."""
