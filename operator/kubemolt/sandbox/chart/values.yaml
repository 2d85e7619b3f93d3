recommendedLabels: false
