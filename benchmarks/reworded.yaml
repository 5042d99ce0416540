# Thirty IEEE VIS papers, by DOI, each reworded as a student's proposal by a language model.
# `python -m benchmarks.prior_work` shows what each shares with its paper. No ranking was chosen on
# them.
10.1109/visual.1990.146397: >-
  I would like to write one general program with which working scientists and engineers, who are
  not programmers, can look at their own 3D simulation output, whether it is about airflow, geology
  or stresses in parts. It should run on any make of workstation by sitting on a neutral drawing
  layer, and stay responsive however big the input is.
10.1109/visual.1996.567804: >-
  Given a stack of outlines cut through an object, I want to rebuild its 3D shape. Usually each gap
  between two outlines is filled on its own, which leaves kinks. My idea is to let what was decided
  for the gaps above and below guide the current one so that the joins are smooth, and to compare
  several cost functions for it.
10.1109/mcg.2020.3025183: >-
  For my studio class I plan to make a set of physical art objects that embody the numbers of people
  carried by force from Africa across the Atlantic. I will document how the concept and the
  materials push back on each other, from first sketches to the exhibition, and write up what that
  teaches about the creative process.
10.1109/tvcg.2020.3030412: >-
  I propose to build a hands-on display for a public science centre that shows visitors how tiny
  ocean organisms change their activity between day and night, and how researchers can tell this
  from sequencing. I will try several versions with animated narratives, test them on visitors, and
  report honestly which messages got across and which did not.
10.1109/visual.2005.1532841: >-
  When every point of a volume holds a symmetric matrix, the places where two eigenvalues coincide
  form curves. I want to work out and compute the sheets that leave those curves and divide the
  space into regions of like behaviour, probably by showing that the local picture reduces to the
  known planar cases, so that the skeleton of such data is complete.
10.1109/visual.2003.1250398: >-
  Level surfaces taken from gridded volumes look faceted where the shape is intricate, because of
  the simple interpolation within each cell. I propose to refine the grid by repeatedly minimising
  a bending energy of the level curves while keeping the original samples fixed, so that the
  blockiness disappears without the loss of detail that blurring causes.
10.1109/visual.1993.398911: >-
  Working with physicists who study muon-assisted fusion, I want to make pictures of the wave
  functions of a trio of charged particles bound together, and of the basis in which they expand
  them. Rendering these as surfaces and volumes should show unexpected features and whether the
  series converges.
10.1109/tvcg.2022.3209453: >-
  Scientists who study fluids find the tools for viewing their simulations hard to learn. I propose
  a system in which they simply type what they want to see in ordinary English, such as the swirling
  currents near a coast. It would translate the sentence to a formal query, ask back about words
  that it does not know, and draw the matching curves.
10.1109/visual.2002.1183803: >-
  People get lost in huge displays of many-attribute data. I want to build an automatic guide that
  finds the items a viewer is likely to care about, groups them into regions, links the regions in
  a network, and then plans camera paths that fly the viewer on a tour of them.
10.1109/vast.2011.6102457: >-
  I propose a tool in which health officials can play out a simulated outbreak of a contagious
  illness on a map, try interventions such as closing schools or handing out medicine at different
  moments, and see the consequences. A branching record of their choices would let them compare the
  lives saved under each plan.
10.1109/tvcg.2018.2865077: >-
  Does the way that a signal is drawn change which other signals people think look like it? I plan
  experiments with brain recordings shown as ordinary curves, as folded layered bands and as
  coloured strips, and will check in each whether people's choices agree with the matches that
  common distance measures return.
10.1109/visual.2005.1532786: >-
  I want to write a library that lets one 3D graphics program run unchanged on anything from a
  desktop to a big machine with many graphics cards. A configuration file would say how to split
  the drawing of each frame among the cards, and the library would merge their partial images, with
  hooks for custom merging.
10.1109/tvcg.2013.220: >-
  Tools for tables with many attributes mostly show how two attributes go together. I want analysts
  to ask about combinations of three or more at once, by drawing a diagram in which each node is a
  set of values and one link can join any number of nodes to mean AND. I will also analyse which
  questions existing filtering interfaces cannot express.
10.1109/tvcg.2021.3114841: >-
  When people search a company's online repository of dashboards, each hit shows just a name and one
  picture, so they must open it to learn whether it is useful. I propose to pick automatically the
  few most telling images and keywords from each workbook and to lay them out as a compact summary
  in the list of results.
10.1109/tvcg.2013.224: >-
  Grouping points on a map by distance needs a threshold that users can only guess. I plan to use
  computational geometry to work out promising values automatically, show them as starting points
  in an interactive view, and give feedback as the user tries other groupings, in a way that
  tolerates noisy points.
10.1109/tvcg.2010.189: >-
  One can change how a physical painted item looks by shining images on it from several beamers, but
  if they stand in bad spots there is not enough light and the hues come out wrong. I propose to
  compute the best position and direction for each device, so that the wanted appearance is reached
  with the least light.
10.1109/tvcg.2020.3030334: >-
  Building managers on our campus each know one piece of its energy network, and only meet briefly.
  I want to design with them a walk-up table with a physical model of the buildings, graspable
  controls and augmented reality overlays, so that a mixed group can look into the data together
  for a few minutes with no training.
10.1109/tvcg.2014.2346322: >-
  Biologists and astronomers have enormous 3D images but cannot program a cluster of GPUs. I propose
  a small Python-like programming notation with built-in operators for filtering and rendering such
  images, whose runtime splits the work across machines and hides all the communication, so that
  novices get near hand-written speed.
10.1109/tvcg.2022.3229953: >-
  The way that smog or traffic spreads through a city gives many directed graphs over the same map.
  Showing them side by side makes comparison hard, and merging them loses each one. I propose to
  stack them on one map in a design that lets analysts move between a summary of all, a comparison
  of some, and one alone.
10.1109/tvcg.2010.270: >-
  The branching structure that records how the level sets of a function appear, merge and split is
  hard to lay out on paper, since each node must sit at its own height. I want to list what makes
  such a diagram readable, try adapting the standard layout methods, and then devise a fast one
  that meets most of those criteria for hundreds of branches.
10.1109/tvcg.2008.160: >-
  It has been claimed that the areas of a volume's level sets give the same distribution as counting
  its sample values, but the two do not converge. I suspect that a weighting by the inverse of the
  gradient's length is missing. I will derive the correction from measure theory, and redo the
  published estimates of how many triangles an average level set has.
10.1109/tvcg.2023.3327398: >-
  With see-through headsets, charts can be shown right beside the physical things that they
  describe. I plan to read a few hundred papers on overlaying graphics on the world, distil the
  recurring ways of doing so into a catalogue, and give dimensions and guidelines for choosing
  among them.
10.1109/visual.2002.1183766: >-
  I want to remove the noise from scanned 3D shapes while keeping their creases and corners crisp.
  Instead of moving mesh vertices, I would apply the edge-preserving filter from image processing to
  the orientation vectors of the shape and then refit it, using an implicit representation so that
  any topology works.
10.1109/tvcg.2011.155: >-
  Pictures of 3D currents made of traced curves are either cluttered or miss things. I propose to
  start more curves where the motion is interesting, then group neighbouring curves of like shape
  into nested clusters, and show only a few from each, so that the viewer can go from coarse to
  fine and still see the vortices.
10.1109/vast.2010.5652895: >-
  Analysts who read reports about events need to know the background of the place and the period.
  I want to define formally what such background consists of, build a tool that lets them actively
  gather it from documents and see it on maps and timelines while they reason about a problem, and
  evaluate whether it helps.
10.1109/visual.1997.663925: >-
  Botanists film seedlings with time-lapse cameras. I propose software that fits a deformable
  outline to the root or the stem in each frame, follows it as it bends and lengthens, and measures
  and displays how fast each part is elongating.
10.1109/tvcg.2023.3326569: >-
  Maps of document collections are made by first extracting themes and then projecting to a plane,
  but nobody knows which pairing works best. I plan a big benchmark that runs many combinations and
  settings on several corpora, scores each scatter plot for faithfulness and readability, and ends
  in recommendations.
10.1109/tvcg.2018.2810068: >-
  Low-pressure storms have no sharp boundary and change shape, so following them through weather
  data is hard. I propose to find them in each time step as persistent minima, estimate their motion
  between steps as in computer vision, and cluster the candidate paths over a sliding window to get
  robust trajectories that meteorologists can explore.
10.1109/visual.2002.1183806: >-
  Engineers want to see how a quantity depends on ten or twenty parameters at once. My idea is to
  let them choose one point in the parameter space, sample along rays that leave it in every
  direction, and arrange those rays in a circle on the screen, with more room for what is near the
  chosen point.
10.1109/visual.1998.745343: >-
  Our national lab's new supercomputer writes far more simulation output than we can look at each
  day. Rather than tune one algorithm, I want to speed up the whole chain from the physics code
  through file transfer and post-processing to the screen, make every stage parallel, and report
  the lessons.
