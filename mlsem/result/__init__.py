"""The objects that a fit returns. They only label what the layers below compute."""
