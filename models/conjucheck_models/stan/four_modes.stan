// One reading of a position, by one of four instruments, each with its offset and noise.
data {
  vector[5] y;
  array[4] vector[5] offsets;
  vector<lower=0>[4] sigma;
  simplex[4] weights;
  real<lower=0> scale;
}
parameters {
  vector[5] x;
}
model {
  vector[4] terms = log(weights);
  for (k in 1:4) {
    terms[k] += normal_lpdf(y | x + offsets[k], sigma[k]);
  }
  target += normal_lpdf(x | 0, scale);
  target += log_sum_exp(terms);
}
